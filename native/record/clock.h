// Markers stamp in ticks, the cheapest exact count the machine has. The collector turns them into
// nanoseconds of the monotonic clock by interpolating between anchors, so no calibration is needed.
#pragma once

#include <uv.h>

#include <cstdint>
#include <deque>

namespace loopscope {

// True where the kernel's own clock runs on the cycle counter. Set as the addon loads.
extern const bool kUseCycleCounter;

inline uint64_t Ticks() {
#if defined(__linux__) && defined(__x86_64__)
  if (kUseCycleCounter) [[likely]]
    return __builtin_ia32_rdtsc();
#elif defined(__linux__) && defined(__aarch64__)
  if (kUseCycleCounter) [[likely]] {
    uint64_t ticks;
    asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
  }
#endif
  return uv_hrtime();
}

// Guarded by the collector's mutex.
class Timebase {
 public:
  struct Anchor {
    uint64_t ticks;
    uint64_t ns;
  };

  // The time between two anchors.
  struct Segment {
    Anchor start;
    uint64_t ticks;
    double ns_per_tick;

    uint64_t ToNs(uint64_t elapsed_ticks) const { return start.ns + Scale(elapsed_ticks, ns_per_tick); }
  };

  // Adds an anchor at the present moment.
  void Advance();
  const Anchor& now() const { return now_; }
  const Segment& latest() const { return latest_; }

  // A stamp taken since the newest anchor has to wait for the next one.
  bool IsAhead(uint64_t ticks) const { return ticks - now_.ticks - 1 < kLongestLeadTicks; }

  uint64_t ToNs(uint64_t ticks) const {
    const uint64_t elapsed = ticks - latest_.start.ticks;
    return elapsed <= latest_.ticks ? latest_.ToNs(elapsed) : OlderToNs(ticks);
  }

  // The wall clock minus the monotonic clock.
  static int64_t WallOffsetNs();
  // Equal for processes that share a monotonic clock.
  static uint32_t ClockId();

 private:
  // A stamp that leads by more than this is from before the counter was reset, as by a suspend.
  static constexpr uint64_t kLongestLeadTicks = uint64_t{1} << 36;

  static uint64_t Scale(uint64_t ticks, double ns_per_tick) {
    return static_cast<int64_t>(static_cast<double>(static_cast<int64_t>(ticks)) * ns_per_tick);
  }
  uint64_t OlderToNs(uint64_t ticks) const;

  Segment latest_{};
  Anchor now_{};
  std::deque<Anchor> history_;
};

}  // namespace loopscope

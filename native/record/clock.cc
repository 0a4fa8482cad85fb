#include "record/clock.h"

#include <algorithm>
#include <chrono>
#include <string>

#include "platform/system.h"
#include "record/chunk.h"

namespace loopscope {
namespace {

// 40 to 80 seconds at the collector's usual pace. Older stamps, from very long tasks, are extrapolated.
constexpr size_t kHistoryAnchors = 4096;

bool KernelUsesCycleCounter() {
  const std::string source = ReadSmallFile("/sys/devices/system/clocksource/clocksource0/current_clocksource");
#if defined(__x86_64__)
  return source == "tsc\n";
#elif defined(__aarch64__)
  return source == "arch_sys_counter\n";
#else
  return false;
#endif
}

// The tightest of a few tries, since an interrupt can fall between the two clocks.
Timebase::Anchor ReadAnchor() {
  if (!kUseCycleCounter) {
    const uint64_t ns = uv_hrtime();
    return {ns, ns};
  }
  Timebase::Anchor best{};
  uint64_t best_spread = UINT64_MAX;
  for (int attempt = 0; attempt < 3; attempt++) {
    const uint64_t before = Ticks();
    const uint64_t ns = uv_hrtime();
    const uint64_t spread = Ticks() - before;
    if (spread >= best_spread) continue;
    best_spread = spread;
    best = {before + spread / 2, ns};
  }
  return best;
}

double Slope(const Timebase::Anchor& from, const Timebase::Anchor& to) {
  if (to.ticks == from.ticks) return 0;
  return static_cast<double>(to.ns - from.ns) / static_cast<double>(to.ticks - from.ticks);
}

}  // namespace

const bool kUseCycleCounter = KernelUsesCycleCounter();

void Timebase::Advance() {
  const Anchor anchor = ReadAnchor();
  if (anchor.ticks < now_.ticks) history_.clear();
  const Anchor previous = history_.empty() ? anchor : now_;
  now_ = anchor;
  latest_ = {previous, anchor.ticks - previous.ticks, Slope(previous, anchor)};
  history_.push_back(anchor);
  if (history_.size() > kHistoryAnchors) history_.pop_front();
}

uint64_t Timebase::OlderToNs(uint64_t ticks) const {
  const auto after = std::upper_bound(history_.begin(), history_.end(), ticks,
                                      [](uint64_t value, const Anchor& anchor) { return value < anchor.ticks; });
  if (after == history_.end()) return now_.ns;
  if (after == history_.begin())
    return after->ns - std::min(after->ns, Scale(after->ticks - ticks, Slope(*after, now_)));
  const Anchor& before = *(after - 1);
  return before.ns + Scale(ticks - before.ticks, Slope(before, *after));
}

int64_t Timebase::WallOffsetNs() {
  const std::chrono::nanoseconds wall = std::chrono::system_clock::now().time_since_epoch();
  return wall.count() - static_cast<int64_t>(uv_hrtime());
}

uint32_t Timebase::ClockId() {
  const std::string boot = ReadSmallFile("/proc/sys/kernel/random/boot_id");
  if (boot.empty()) return 0;
  return Checksum(boot + ReadSmallFile("/proc/self/timens_offsets")) | 1;
}

}  // namespace loopscope

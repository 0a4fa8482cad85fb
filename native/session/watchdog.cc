#include "session/watchdog.h"

#include <algorithm>
#include <utility>

namespace loopscope {
namespace {

constexpr uint64_t kMs = 1'000'000;
// A visit this late means that the whole process was stopped or throttled.
constexpr uint64_t kFrozenNs = 15 * kMs;
constexpr uint64_t kPausedNs = 50 * kMs;
constexpr uint64_t kLongSleepNs = 10 * kMs;
constexpr uint64_t kHangNs = 300 * kMs;
// A loop that has used less CPU than this since the last reading has barely waited for a core either.
constexpr uint64_t kRereadNs = 200'000;

}  // namespace

Watchdog::Reading Watchdog::Read(uint64_t now_ns, uint64_t due_ns, bool is_needed) {
  Reading reading = previous_;
  reading.time_ns = now_ns;
  reading.wait_ns = encoder_.total_wait_ns();
  reading.is_recorded = false;
  reading.read_calls = is_needed ? clock_.ReadCalls() : 0;
  const uint64_t elapsed_ns = now_ns - previous_.time_ns;
  const uint64_t busy_ns = elapsed_ns - std::min(elapsed_ns, reading.wait_ns - previous_.wait_ns);
  if (busy_ns == 0 && !is_needed && previous_.is_known) return reading;

  const auto running_ns = clock_.RunningNs();
  if (!running_ns) return reading;
  const uint64_t ran_ns = *running_ns - previous_.usage.running_ns;
  reading.usage.running_ns = *running_ns;
  // The run queue's clock is dearer to read, and cannot have moved while the thread was running.
  if (is_needed || !previous_.is_known || busy_ns > ran_ns + kRereadNs)
    reading.usage = clock_.Read().value_or(reading.usage);
  if (previous_.is_known && now_ns > due_ns + kFrozenNs) {
    // No scheduler runs one thread this long while another waits. When a host pauses a virtual
    // machine, though, the thread's CPU clock may run on.
    const uint64_t late_ns = now_ns - due_ns;
    reading.frozen_ns += late_ns > kPausedNs ? late_ns : std::min(late_ns, elapsed_ns - std::min(elapsed_ns, ran_ns));
  }
  reading.is_known = true;
  return reading;
}

const Denial& Watchdog::CheckSleep(uint64_t now_ns, uint64_t due_ns) {
  denial_.runnable_ns = 0;
  if (now_ns > due_ns + kFrozenNs) denial_ = {0, due_ns, now_ns};
  if (!encoder_.asleep() || encoder_.open_wait_ns() < kLongSleepNs) return denial_;
  // A wait for a core is counted when it ends, so it shows in the first reading after the thread has run.
  const bool is_watched = std::exchange(watched_poll_, encoder_.polls()) == encoder_.polls();
  if (is_watched && clock_.RunningNs().value_or(0) == sleep_usage_.running_ns) return denial_;
  const CpuUsage before = std::exchange(sleep_usage_, clock_.Read().value_or(sleep_usage_));
  if (is_watched) denial_.runnable_ns = sleep_usage_.runnable_ns - before.runnable_ns;
  return denial_;
}

void Watchdog::Record(Reading& reading) {
  if (!reading.is_known || reading.is_recorded) return;
  reading.is_recorded = true;
  encoder_.notes().Add(
      {Tag::kUsage,
       reading.time_ns,
       {reading.usage.running_ns, reading.usage.runnable_ns, reading.wait_ns, reading.frozen_ns, reading.read_calls}});
}

void Watchdog::Visit(uint64_t now_ns, uint64_t due_ns, uint64_t threshold_ns, Probes* probes) {
  // Watching begins well before the threshold, so that the shortest stall has several samples.
  const uint64_t busy_ns = encoder_.busy_ns();
  const bool is_suspect = busy_ns >= threshold_ns / 5;
  const bool stall_ended = encoder_.last_stall_end_ns() > measured_until_ns_;
  // The longer a stall, the fewer samples each second of it needs.
  if (is_suspect && !stall_ended && now_ns < next_probe_ns_) return;
  next_probe_ns_ = now_ns + std::min(busy_ns / 64, 100 * kMs);

  Reading reading = Read(now_ns, due_ns, is_suspect || stall_ended);
  if (is_suspect || stall_ended) {
    Record(earlier_);
    Record(previous_);
    Record(reading);
  }
  earlier_ = std::exchange(previous_, reading);
  measured_until_ns_ = encoder_.last_stall_end_ns();

  const bool was_watching = is_watching_.exchange(is_suspect, std::memory_order_relaxed);
  if (!probes) return;
  if (is_suspect) probes->RequestProbe(reading.usage);
  if (was_watching && !is_suspect) probes->RequestService();
  if (busy_ns >= kHangNs && now_ns >= next_rescue_ns_) {
    probes->RescueProfile();
    next_rescue_ns_ = now_ns + kHangNs;
  }
}

}  // namespace loopscope

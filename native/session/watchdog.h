// Notices that a loop is neither waiting nor turning, and records the evidence that explains why.
// It runs on the collector's thread, under its mutex, and costs the loop nothing until then.
#pragma once

#include <atomic>
#include <cstdint>

#include "loop/loop_encoder.h"
#include "platform/system.h"
#include "probes.h"

namespace loopscope {

class Watchdog {
 public:
  // On the loop's thread.
  explicit Watchdog(LoopEncoder& encoder) : encoder_(encoder), clock_(ThreadClock::OfThisThread()) {}

  // Before the log is drained.
  const Denial& CheckSleep(uint64_t now_ns, uint64_t due_ns);
  // After. `due_ns` is when this visit should have come. `probes` may be null.
  void Visit(uint64_t now_ns, uint64_t due_ns, uint64_t threshold_ns, Probes* probes);

  bool is_watching() const { return is_watching_.load(std::memory_order_relaxed); }
  // The end of the latest stall whose CPU use has been recorded.
  uint64_t measured_until_ns() const { return measured_until_ns_; }

 private:
  struct Reading {
    uint64_t time_ns = 0;
    uint64_t wait_ns = 0;
    uint64_t frozen_ns = 0;
    uint64_t read_calls = 0;  // Read only during a stall.
    CpuUsage usage;
    bool is_known = false;
    bool is_recorded = false;
  };

  Reading Read(uint64_t now_ns, uint64_t due_ns, bool is_needed);
  void Record(Reading& reading);

  LoopEncoder& encoder_;
  const ThreadClock clock_;
  Reading previous_;
  Reading earlier_;  // From before the stretch, when `previous_` is from its first moments.
  Denial denial_;
  uint64_t watched_poll_ = 0;  // The poll whose sleep `sleep_usage_` was read in.
  CpuUsage sleep_usage_;
  uint64_t measured_until_ns_ = 0;
  uint64_t next_probe_ns_ = 0;
  uint64_t next_rescue_ns_ = 0;
  std::atomic<bool> is_watching_ = false;
};

}  // namespace loopscope

// The interface between the core addon and the V8 addon, which are separate binaries.
#pragma once

#include <cstdint>

#include "note.h"

namespace loopscope {

// Binaries work together only if this matches. Raise it with any change to this file, to note.h or
// to what addon.cc exports.
constexpr uint32_t kAddonAbi = 1;

// Each sample wakes a thread, which is most of the profiler's cost. This gives a 50 ms stall three,
// and does not keep step with a program's timers.
constexpr int kSampleIntervalUs = 17'000;

enum class DrainQueue : uint8_t { kNextTick, kPromise };

struct CpuUsage {
  uint64_t running_ns = 0;
  uint64_t runnable_ns = 0;  // Ready to run but not given a core.
};

// A submit whose stack is sampled.
struct Site {
  uint32_t number = 0;
  uint32_t earlier = 0;  // The site of the task whose callback is submitting this one, or 0.
};

// The core's side, one for each loop.
class ProbeHost {
 public:
  // Any thread.
  virtual void Record(const Note& note) = 0;
  // The rest run on the loop's thread.
  virtual void RecordSite(const Note& note) = 0;
  virtual uint64_t Ticks() = 0;
  // The thread's totals, which are 0 where they cannot be read. The first is the cheaper.
  virtual uint64_t RunningNs() = 0;
  virtual CpuUsage Usage() = 0;
  // A drain that ends now. `partial` means that it began before `start_ticks`.
  virtual void RecordDrain(DrainQueue queue, uint64_t start_ticks, bool partial) = 0;
  // Does the work that the watchdog has left for the loop's thread. Runs no JavaScript.
  // `is_prompt` is false if a native call may just have returned.
  virtual void Service(bool is_prompt) = 0;
  // Does nothing unless the program's exit listeners have been called. Then it deletes the probes.
  virtual void EndAllTracers() = 0;

 protected:
  ~ProbeHost() = default;
};

// The V8 addon's side, one for each loop. It is created and deleted on the loop's thread.
class Probes {
 public:
  virtual ~Probes() = default;

  // On the collector's thread. None of these wakes the loop.
  virtual void RequestProbe(CpuUsage usage_now) = 0;
  virtual void RequestService() = 0;
  // Saves the profile so far if the loop is in a native call and cannot do that itself.
  virtual void RescueProfile() = 0;

  // On the loop's thread.
  virtual void Configure(bool profile, bool every_drain) = 0;
  virtual void HarvestProfile() = 0;
  // Removes the counters that the first probe of a stall installed.
  virtual void EndWatch() = 0;
  virtual void BeginTickDrain() = 0;
  virtual void CaptureSite(Site site) = 0;
  virtual bool JavaScriptIsRunning() = 0;
};

struct ProbeFactory {
  uint32_t abi;
  Probes* (*create)(ProbeHost& host);
};

}  // namespace loopscope

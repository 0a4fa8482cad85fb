// A back end: whatever it takes to write one loop's phase boundaries to its log.
#pragma once

#include <uv.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "loop/phase_log.h"

namespace loopscope {

// What a back end needs from its owner. Called on the loop's thread.
class MarkerHost {
 public:
  // Nothing if that cannot be told.
  virtual std::optional<bool> JavaScriptIsRunning() = 0;
  // The loop has been asleep for a while, and will go back to sleep.
  virtual void OnLongSleep() = 0;

 protected:
  ~MarkerHost() = default;
};

// It lives as long as the loop's environment, because libuv may hold a handle after Stop().
class Markers {
 public:
  virtual ~Markers() = default;
  // The log lasts until Stop().
  virtual void Start(PhaseLog& log) = 0;
  virtual void Stop() = 0;
  // The program is outside uv_run, which may be called next.
  virtual void ExpectRun() = 0;
  // For a back end that learns of a wait only after it: how long the open poll has slept. Any thread.
  virtual std::optional<uint64_t> WaitedNs() { return std::nullopt; }
};

// Null where this platform or this libuv cannot have it.
std::unique_ptr<Markers> MakeExactMarkers(uv_loop_t* loop, MarkerHost& host);
std::unique_ptr<Markers> MakePortableMarkers(uv_loop_t* loop);

}  // namespace loopscope

// Times the nextTick and promise drains, and counts callbacks, for as long as it is on.
//
// A marker microtask waits at the head of the queue, so it runs as each promise drain begins. V8
// calls back as the drain ends, and the marker is queued again. Node drains after every callback,
// even with nothing queued, so the drains also count the callbacks. On the loop's thread.
#pragma once

#include <v8.h>

#include <cstdint>

#include "probes.h"

namespace loopscope {

class DrainWatch {
 public:
  static bool IsSupported(v8::Isolate* isolate);
  DrainWatch(v8::Isolate* isolate, ProbeHost& host);
  DrainWatch(const DrainWatch&) = delete;
  ~DrainWatch();

  void SetOn(bool on);
  // A nextTick drain ends where the marker runs. `partial` means that it is already under way.
  void BeginTickDrain(bool partial);

  bool in_microtasks() const { return queue_->IsRunningMicrotasks(); }
  // These three only grow. The first two stand still while the watch is off.
  uint64_t checkpoints() const { return checkpoints_; }
  uint64_t native_calls() const { return native_calls_; }
  uint64_t jobs() const;

 private:
  void QueueMarker();
  void OnMarker();
  void OnCompleted();
  static void Completed(v8::Isolate* isolate, void* self);
  static void CallCompleted(v8::Isolate* isolate);

  v8::Isolate* const isolate_;
  ProbeHost& host_;
  v8::MicrotaskQueue* const queue_;
  bool on_ = false;
  uint64_t checkpoints_ = 0;
  uint64_t native_calls_ = 0;
  uint64_t jobs_at_last_drain_ = 0;

  struct OpenDrain {
    uint64_t start_ticks = 0;  // 0 if there is none.
    bool partial = false;
  };
  OpenDrain ticks_, promises_;
};

}  // namespace loopscope

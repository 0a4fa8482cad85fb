#include "v8/drain_watch.h"

#include <cstring>
#include <utility>

namespace loopscope {
namespace {

// A queued marker cannot be taken back, so what it touches outlives any one watch.
thread_local DrainWatch* this_watch = nullptr;
thread_local bool marker_is_queued = false;
thread_local uint64_t markers_run = 0;

// V8 counts the jobs that a queue has run, in a private field. The only public way to count them is
// a promise hook, and that slows every promise for the rest of the process's life.
struct QueueFields {
  void* vtable;
  intptr_t size, capacity, start;
  void* ring;
  intptr_t finished;
};

QueueFields FieldsOf(const v8::MicrotaskQueue* queue) {
  QueueFields fields;
  std::memcpy(&fields, static_cast<const void*>(queue), sizeof fields);
  return fields;
}

// Tries the layout on a queue of our own, which is never run.
bool LayoutIsKnown(v8::Isolate* isolate) {
  const auto queue = v8::MicrotaskQueue::New(isolate, v8::MicrotasksPolicy::kExplicit);
  for (int count = 0; count < 3; count++)
    queue->EnqueueMicrotask(
        isolate, [](void*) {}, nullptr);
  const QueueFields fields = FieldsOf(&*queue);
  return fields.size == 3 && fields.capacity >= 3 && fields.start == 0 && fields.ring && fields.finished == 0;
}

}  // namespace

DrainWatch::DrainWatch(v8::Isolate* isolate, ProbeHost& host)
    : isolate_(isolate), host_(host), queue_(isolate->GetCurrentContext()->GetMicrotaskQueue()) {
  this_watch = this;
}

bool DrainWatch::IsSupported(v8::Isolate* isolate) {
  static const bool is_known = LayoutIsKnown(isolate);
  return is_known && isolate->GetCurrentContext()->GetMicrotaskQueue();
}

DrainWatch::~DrainWatch() {
  SetOn(false);
  this_watch = nullptr;
}

uint64_t DrainWatch::jobs() const { return FieldsOf(queue_).finished - markers_run; }

void DrainWatch::SetOn(bool on) {
  if (std::exchange(on_, on) == on) return;
  ticks_ = promises_ = {};
  if (!on) {
    queue_->RemoveMicrotasksCompletedCallback(Completed, this);
    isolate_->RemoveCallCompletedCallback(CallCompleted);
    return;
  }
  queue_->AddMicrotasksCompletedCallback(Completed, this);
  isolate_->AddCallCompletedCallback(CallCompleted);
  jobs_at_last_drain_ = jobs();
  if (in_microtasks()) {
    promises_ = {host_.Ticks(), true};
  } else {
    QueueMarker();
  }
}

void DrainWatch::BeginTickDrain(bool partial) {
  if (on_ && ticks_.start_ticks == 0) ticks_ = {host_.Ticks(), partial};
}

void DrainWatch::QueueMarker() {
  if (std::exchange(marker_is_queued, true)) return;
  const auto marker = [](void*) {
    marker_is_queued = false;
    if (this_watch && this_watch->on_) this_watch->OnMarker();
    markers_run++;
  };
  queue_->EnqueueMicrotask(isolate_, marker, nullptr);
}

void DrainWatch::OnMarker() {
  // Jobs that were queued before the watch came on have run ahead of the marker.
  const bool is_late = jobs() != jobs_at_last_drain_;
  const OpenDrain ticks = std::exchange(ticks_, {});
  if (ticks.start_ticks && !is_late) host_.RecordDrain(DrainQueue::kNextTick, ticks.start_ticks, ticks.partial);
  if (promises_.start_ticks == 0) promises_ = {host_.Ticks(), is_late};
}

void DrainWatch::OnCompleted() {
  checkpoints_++;
  const OpenDrain promises = std::exchange(promises_, {});
  const bool ran_jobs = std::exchange(jobs_at_last_drain_, jobs()) != jobs();
  if (promises.start_ticks && ran_jobs) host_.RecordDrain(DrainQueue::kPromise, promises.start_ticks, promises.partial);
  // Termination empties the queue without running it.
  if (FieldsOf(queue_).size == 0) marker_is_queued = false;
  QueueMarker();
}

void DrainWatch::Completed(v8::Isolate*, void* self) { static_cast<DrainWatch*>(self)->OnCompleted(); }

void DrainWatch::CallCompleted(v8::Isolate*) { this_watch->native_calls_++; }

}  // namespace loopscope

// Two timers that run first and last in every pass over the program's due timers. They share the
// deadline of its next timer, so they never shorten a sleep. Only the loop's thread touches them.
#pragma once

#include "platform/uv_internals.h"

#ifdef LOOPSCOPE_HOOKS

#include <utility>

namespace loopscope {

class TimerMarkers {
 public:
  enum class Pass { kHasTimers, kLastMarkerIsNext, kOver };

  // `on_first` must call BeginPass(), and `on_last` OnLastCalled().
  TimerMarkers(uv_loop_t* loop, uv_timer_cb on_first, uv_timer_cb on_last)
      : loop_(loop), on_first_(on_first), on_last_(on_last) {}

  // The owner initialises these.
  uv_timer_t& first() { return first_; }
  uv_timer_t& last() { return last_; }

  // Both sort ahead of every timer of the program's that has the same deadline.
  void StartAt(uint64_t deadline) {
    uv::StartTimerAt(first_, on_first_, deadline, 0);
    uv::StartTimerAt(last_, on_last_, deadline, 1);
    started_ = true;
  }

  void Stop() {
    Invalidate();
    if (!started_) return;
    started_ = false;
    // Not every libuv takes a stopped timer off its list of due ones.
    if (std::exchange(last_is_due_, false)) uv::Unlink(uv::ReadyLink(last_));
    uv_timer_stop(&first_);
    uv_timer_stop(&last_);
  }

  void Invalidate() { version_ = kNoVersion; }

  void StopIfStale() {
    if (started_ && uv::TimerVersion(loop_) != version_) [[unlikely]]
      Stop();
  }

  // Moves to the program's next deadline, if any timer has changed.
  void Update() {
    if (uv::TimerVersion(loop_) == version_) return;
    Stop();
    if (const uint64_t deadline = uv::NextDeadline(loop_); deadline != UINT64_MAX) StartAt(deadline);
    version_ = uv::TimerVersion(loop_);
  }

  // Sends the last marker from second place to the end of the due timers.
  Pass BeginPass() {
    Invalidate();
    if (uv_is_active(reinterpret_cast<uv_handle_t*>(&last_))) {
      // This libuv runs timers straight off the heap.
      uv_timer_stop(&last_);
      return FollowDueTimers() ? Pass::kHasTimers : Pass::kOver;
    }
    uv::Link& link = uv::ReadyLink(last_);
    if (uv::IsOnlyItem(link)) return Pass::kLastMarkerIsNext;
    uv::MoveToTail(*link.prev, link);
    last_is_due_ = true;
    return Pass::kHasTimers;
  }

  void OnLastCalled() { last_is_due_ = false; }

  // False if more timers have come due, which the last marker now follows.
  bool EndPass() { return !runs_off_heap_ || !FollowDueTimers(); }

 private:
  static constexpr uint64_t kNoVersion = UINT64_MAX;

  bool FollowDueTimers() {
    if (uv::NextDeadline(loop_) > uv_now(loop_)) return false;
    uv_timer_start(&last_, on_last_, 0, 0);
    runs_off_heap_ = true;
    return true;
  }

  uint64_t version_ = kNoVersion;  // The program's timers as they were when the markers were placed.
  uv_loop_t* const loop_;
  bool started_ = false;
  bool last_is_due_ = false;
  bool runs_off_heap_ = false;
  const uv_timer_cb on_first_, on_last_;
  uv_timer_t first_{}, last_{};
};

}  // namespace loopscope

#endif

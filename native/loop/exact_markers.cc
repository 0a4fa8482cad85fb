// The back end that finds every boundary. An iteration of uv_run is
//
//   pending, idle, prepare, poll, pending again, check, close, timers
//
// Poll and check are always marked. Each other phase is marked only when it has work, by a pair of
// markers around that work: the first stamps, and the last looks ahead, since the work in between
// may have given work to the phases that follow.
//
// No marker may keep the loop alive or shorten its sleep. So a marker joins a queue only if that
// queue has work already.
#include "loop/epoll_hook.h"
#include "loop/markers.h"
#include "loop/timer_markers.h"
#include "platform/uv_internals.h"

#ifdef LOOPSCOPE_HOOKS

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

namespace loopscope {
namespace {

// A run nested inside a callback has JavaScript's frames under it, far more than this.
constexpr uintptr_t kSameDepthBytes = 256;
constexpr int kLongSleepMs = 250;

class ExactMarkers;

// Only a loop's own thread touches its entry. The table is quicker to reach than a thread-local.
ExactMarkers*& MarkersOf(int backend_fd) {
  static ExactMarkers* by_fd[1024];
  static thread_local ExactMarkers* of_thread;
  return static_cast<size_t>(backend_fd) < std::size(by_fd) ? by_fd[backend_fd] : of_thread;
}

EpollHook epoll_hook;

int HookedEpollWait(int fd, epoll_event* events, int capacity, int timeout_ms, const sigset_t* mask);

class alignas(64) ExactMarkers final : public Markers {
 public:
  ExactMarkers(uv_loop_t* loop, MarkerHost& host) : loop_(loop), host_(host) {}

  bool Init() {
    // uv_poll_init wants a descriptor, which it only checks.
    const int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0) return false;
    const auto init_poll = [fd](uv_loop_t* loop, uv_poll_t* handle) { return uv_poll_init(loop, handle, fd); };
    const bool has_watchers = InitHidden(init_poll, pending_first_, pending_last_);
    close(fd);
    if (!has_watchers) return false;
    uv::SetPendingCallback(pending_first_,
                           [](uv_poll_t* handle, int, int) { Run<&ExactMarkers::OnPendingFirst>(handle); });
    uv::SetPendingCallback(pending_last_,
                           [](uv_poll_t* handle, int, int) { Run<&ExactMarkers::OnPendingLast>(handle); });
    uv::ReserveStartIds(loop_, 2);
    return InitHidden(uv_idle_init, idle_first_, idle_last_) &&
           InitHidden(uv_prepare_init, prepare_first_, prepare_last_) &&
           InitHidden(uv_check_init, check_first_, check_last_) &&
           InitHidden(uv_timer_init, timers_.first(), timers_.last());
  }

  void Start(PhaseLog& log) override {
    log_ = &log;
    MarkersOf(backend_fd_) = this;
    epoll_hook.Acquire(HookedEpollWait);
    uv_prepare_start(&prepare_last_, Run<&ExactMarkers::OnPrepareLast>);
    uv_check_start(&check_last_, Run<&ExactMarkers::OnCheckLast>);
    uv_check_start(&check_first_, Run<&ExactMarkers::OnCheckFirst>);
    uv::RunLast(prepare_last_);
    uv::RunLast(check_last_);
    timers_.Invalidate();
  }

  void Stop() override {
    if (!log_) return;
    log_ = nullptr;
    MarkersOf(backend_fd_) = nullptr;
    polling_ = false;
    RelinkPollMarkers();
    epoll_hook.Release();
    timers_.Stop();
    UnlinkPendingMarkers();
    StopEarlyMarkers();
    uv_prepare_stop(&prepare_last_);
    uv_check_stop(&check_first_);
    uv_check_stop(&check_last_);
  }

  // uv_run begins with a pass over the timers, and the program has yet to set its own.
  void ExpectRun() override {
    RelinkPollMarkers();
    timers_.Stop();
    timers_.StartAt(0);
  }

  int Poll(int fd, epoll_event* events, int capacity, int timeout_ms, const sigset_t* mask) {
    if (!poll_is_next_ || fd != backend_fd_ || timeout_ms != 0 || !uv::HasIdleHandles(loop_)) {
      return PollWithHandles(fd, events, capacity, timeout_ms, mask);
    }
    poll_is_next_ = false;
    log_->Enter(Code::kPoll);
    const int count = epoll_hook.Peek(fd, events, capacity);
    if (count <= 0) [[likely]] {
      log_->Enter(Code::kCheck);
    } else {
      polling_ = true;
      uv::RunFirst(check_first_);
      OnEvents();
    }
    return count;
  }

 private:
  [[gnu::noinline]] int PollWithHandles(int fd, epoll_event* events, int capacity, int timeout_ms,
                                        const sigset_t* mask) {
    const bool is_ours = fd == backend_fd_;
    // An embedder has stopped the idle handles between two runs.
    if (is_ours && std::exchange(poll_is_next_, false)) OnPrepareLast();
    if (timeout_ms != 0 && is_ours && polling_) return Sleep(events, capacity, timeout_ms, mask);
    const int count = timeout_ms == 0 && is_ours ? epoll_hook.Peek(fd, events, capacity)
                                                 : epoll_hook.Wait(fd, events, capacity, timeout_ms, mask);
    if (count > 0 && is_ours && polling_) OnEvents();
    return count;
  }

  [[gnu::noinline]] int Sleep(epoll_event* events, int capacity, int timeout_ms, const sigset_t* mask) {
    uv::RunFirst(check_first_);
    log_->Put(PhaseLog::Word(Code::kSleep, timeout_ms < 0 ? 0 : timeout_ms));
    // A long sleep is taken in two parts, unknown to libuv, with the chores in between.
    const bool is_long = timeout_ms < 0 || timeout_ms > 2 * kLongSleepMs;
    int count = epoll_hook.Wait(backend_fd_, events, capacity, is_long ? kLongSleepMs : timeout_ms, mask);
    if (is_long && count == 0) {
      const uint64_t chores_start_ns = uv_hrtime();
      host_.OnLongSleep();
      const int spent_ms = kLongSleepMs + static_cast<int>((uv_hrtime() - chores_start_ns) / 1'000'000);
      count = epoll_hook.Wait(backend_fd_, events, capacity, timeout_ms < 0 ? -1 : std::max(0, timeout_ms - spent_ms),
                              mask);
    }
    const int error = errno;
    log_->Put(PhaseLog::Word(Code::kWake, Ticks()));
    if (count > 0) OnEvents();
    errno = error;
    return count;
  }

  // I/O callbacks are about to run. The loop cannot end before the pending queue is drained, so
  // here alone the markers join it while it is empty.
  void OnEvents() { LinkPendingMarkers(); }

  template <typename Init, typename... Handles>
  bool InitHidden(Init init, Handles&... handles) {
    const auto init_one = [&](auto& handle) {
      if (init(loop_, &handle) != 0) return false;
      uv::Hide(handle);
      handle.data = this;
      return true;
    };
    return (init_one(handles) && ...);
  }

  // Every marker's libuv callback. A nested uv_run is part of the outer phase: it stamps nothing.
  template <void (ExactMarkers::*Marker)(), typename Handle>
  static void Run(Handle* handle) {
    auto& self = *static_cast<ExactMarkers*>(handle->data);
    const auto depth = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
    if (depth - self.outer_depth_ + kSameDepthBytes > 2 * kSameDepthBytes && self.IsNested(depth)) [[unlikely]]
      return;
    (self.*Marker)();
  }

  [[gnu::noinline]] bool IsNested(uintptr_t depth) {
    if (!host_.JavaScriptIsRunning().value_or(depth < outer_depth_)) {
      outer_depth_ = depth;
      return false;
    }
    StopEarlyMarkers();
    timers_.Invalidate();
    polling_ = false;
    return true;
  }

  void OnPrepareLast() {
    timers_.StopIfStale();
    uv::RunFirst(check_first_);
    uv::RunLast(check_last_);
    polling_ = true;
    log_->Enter(Code::kPoll);
  }

  void OnCheckFirst() {
    polling_ = false;
    log_->Enter(Code::kCheck);
  }

  void OnCheckLast() {
    if (!uv::HasClosingHandles(loop_) || closing_) return AfterClose();
    log_->Enter(Code::kClose);
    closing_ = true;
    uv_idle_init(loop_, &close_last_);
    close_last_.data = this;
    uv::CloseLast(reinterpret_cast<uv_handle_t*>(&close_last_), [](uv_handle_t* handle) {
      auto& self = *static_cast<ExactMarkers*>(handle->data);
      self.closing_ = false;
      if (self.log_) Run<&ExactMarkers::AfterClose>(handle);
    });
  }

  void AfterClose() {
    timers_.Update();
    // A busy loop with nothing to do before its next poll needs no handle to mark that poll, nor
    // the check after it if it finds no event: the hook on the system call is at both boundaries.
    // Lists that are as they were last time, with one harmless handle at most, need no second look.
    const auto ends = uv::EarlyListEnds(loop_);
    poll_is_next_ = !uv::HasWorkBeforePoll(loop_) && (IsAsBefore(ends) || PrepareQuickPoll());
    if (!poll_is_next_) return AfterTimers();
    uv::Suspend(check_first_);
  }

  bool IsAsBefore(const std::array<const uv::Link*, 4>& ends) const {
    const auto& before = harmless_ends_;
    return ends[0] == before[0] && ends[1] == before[1] && ends[2] == before[2] && ends[3] == before[3];
  }

  [[gnu::noinline]] bool PrepareQuickPoll() {
    if (!uv::HasIdleHandles(loop_) || early_started_ || HasWork(idle_first_) || HasWork(prepare_first_)) return false;
    uv::Suspend(prepare_last_);
    const auto ends = uv::EarlyListEnds(loop_);
    if (ends[0] == ends[1] && ends[2] == ends[3]) harmless_ends_ = ends;
    return true;
  }

  void RelinkPollMarkers() {
    if (std::exchange(poll_is_next_, false)) uv::RunLast(prepare_last_);
  }

  void OnTimersFirst() {
    RelinkPollMarkers();
    const TimerMarkers::Pass pass = timers_.BeginPass();
    if (pass == TimerMarkers::Pass::kHasTimers) log_->Enter(Code::kTimers);
    if (pass == TimerMarkers::Pass::kOver) AfterTimers();
  }

  static void OnTimersLastCalled(uv_timer_t* handle) {
    static_cast<ExactMarkers*>(handle->data)->timers_.OnLastCalled();
    Run<&ExactMarkers::OnTimersLast>(handle);
  }

  void OnTimersLast() {
    if (timers_.EndPass()) AfterTimers();
  }

  void AfterTimers() {
    if (!uv::IsEmpty(uv::PendingQueue(loop_))) [[unlikely]] {
      UnlinkPendingMarkers();
      if (!uv::IsEmpty(uv::PendingQueue(loop_))) LinkPendingMarkers();
    }
    AfterPending();
  }

  void LinkPendingMarkers() {
    uv::MoveToHead(uv::PendingQueue(loop_), uv::PendingLink(pending_last_));
    uv::MoveToHead(uv::PendingQueue(loop_), uv::PendingLink(pending_first_));
  }

  void UnlinkPendingMarkers() {
    uv::Unlink(uv::PendingLink(pending_first_));
    uv::Unlink(uv::PendingLink(pending_last_));
  }

  bool IsAfterPoll() const { return log_->phase() == Code::kPoll || log_->phase() == Code::kPendingAfterPoll; }

  void OnPendingFirst() {
    uv::Link& link = uv::PendingLink(pending_last_);
    if (uv::IsOnlyItem(link)) {
      uv::Unlink(link);
      return OnPendingLast();
    }
    uv::MoveToTail(*link.prev, link);
    if (log_->phase() != Code::kPendingAfterPoll) log_->Enter(IsAfterPoll() ? Code::kPendingAfterPoll : Code::kPending);
  }

  void OnPendingLast() {
    // What these callbacks have added to the queue runs after the next poll, or in libuv's next round.
    if (!uv::IsEmpty(uv::PendingQueue(loop_))) LinkPendingMarkers();
    if (IsAfterPoll()) return uv::RunFirst(check_first_);
    AfterPending();
  }

  // Node's own idle and prepare handles are housekeeping, and run nothing of the program's.
  template <typename Handle>
  bool HasWork(Handle& marker) const {
    return uv::AnyStarted(marker, [this](const Handle& handle) {
      return handle.data != this && !node_.Contains(uv::CallbackOf(handle));
    });
  }

  void AfterPending() {
    if (early_started_) [[unlikely]]
      StopEarlyMarkers();
    if (HasWork(idle_first_)) [[unlikely]] {
      early_started_ = true;
      uv_idle_start(&idle_last_, Run<&ExactMarkers::OnIdleLast>);
      uv_idle_start(&idle_first_, Run<&ExactMarkers::OnIdleFirst>);
      uv::RunLast(idle_last_);
    }
    AfterIdle();
  }

  // The idle markers stop before libuv works out how long to sleep.
  void OnIdleFirst() {
    uv_idle_stop(&idle_first_);
    log_->Enter(Code::kIdle);
  }

  void OnIdleLast() {
    StopEarlyMarkers();
    AfterIdle();
  }

  void AfterIdle() {
    uv::RunLast(prepare_last_);
    if (HasWork(prepare_first_)) [[unlikely]] {
      early_started_ = true;
      uv_prepare_start(&prepare_first_, Run<&ExactMarkers::OnPrepareFirst>);
    }
  }

  void OnPrepareFirst() { log_->Enter(Code::kPrepare); }

  void StopEarlyMarkers() {
    early_started_ = false;
    uv_idle_stop(&idle_first_);
    uv_idle_stop(&idle_last_);
    uv_prepare_stop(&prepare_first_);
  }

  uv_loop_t* const loop_;
  PhaseLog* log_ = nullptr;
  uintptr_t outer_depth_ = 0;  // The stack address at which the outermost run calls markers.
  const int backend_fd_ = uv_backend_fd(loop_);
  bool polling_ = false;       // In the outermost run's poll, which waits again if its events are all stale.
  bool poll_is_next_ = false;  // And prepare_last_ and check_first_ are off their lists.
  bool closing_ = false;
  bool early_started_ = false;  // The idle markers, or prepare_first_.
  std::array<const uv::Link*, 4> harmless_ends_{};
  TimerMarkers timers_{loop_, Run<&ExactMarkers::OnTimersFirst>, OnTimersLastCalled};
  const LoadedObject& node_ = LoadedObject::Node();
  MarkerHost& host_;

  uv_prepare_t prepare_first_{}, prepare_last_{};
  uv_check_t check_first_{}, check_last_{};
  uv_idle_t idle_first_{}, idle_last_{}, close_last_{};
  uv_poll_t pending_first_{}, pending_last_{};
};

int HookedEpollWait(int fd, epoll_event* events, int capacity, int timeout_ms, const sigset_t* mask) {
  if (ExactMarkers* markers = MarkersOf(fd)) return markers->Poll(fd, events, capacity, timeout_ms, mask);
  return epoll_hook.Wait(fd, events, capacity, timeout_ms, mask);
}

}  // namespace

std::unique_ptr<Markers> MakeExactMarkers(uv_loop_t* loop, MarkerHost& host) {
  if (!uv::IsSupported()) return nullptr;
  const bool can_hook = epoll_hook.Acquire(HookedEpollWait);
  epoll_hook.Release();
  auto markers = std::make_unique<ExactMarkers>(loop, host);
  if (!can_hook || !markers->Init()) return nullptr;
  return markers;
}

}  // namespace loopscope

#else

std::unique_ptr<loopscope::Markers> loopscope::MakeExactMarkers(uv_loop_t*, MarkerHost&) { return nullptr; }

#endif

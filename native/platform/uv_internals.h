// Every use of a libuv field that is in its header, and so frozen by the 1.x ABI, but not public.
// Nothing here may be called unless IsSupported().
#pragma once

#include "platform/elf.h"

#ifdef LOOPSCOPE_HOOKS

#include <uv.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace loopscope::uv {

// Timers have run after poll since 1.45.
inline bool IsSupported() { return uv_version() >= 0x012d00 && uv_version() < 0x020000; }

// Circular lists. A list's head is a Link that belongs to no item.
using Link = uv__queue;

inline bool IsEmpty(const Link& list) { return list.next == &list; }
// For a link whose list's head is out of reach, on libuv's stack.
inline bool IsOnlyItem(const Link& link) { return link.next == link.prev; }
inline void Reset(Link& link) { link.next = link.prev = &link; }

inline void Unlink(Link& link) {
  link.prev->next = link.next;
  link.next->prev = link.prev;
  Reset(link);
}

inline void MoveAfter(Link& position, Link& link) {
  if (&position == &link || position.next == &link) return;
  Unlink(link);
  link.prev = &position;
  link.next = position.next;
  position.next->prev = &link;
  position.next = &link;
}

inline void MoveToHead(Link& list, Link& link) { MoveAfter(list, link); }
inline void MoveToTail(Link& list, Link& link) { MoveAfter(*list.prev, link); }

template <typename Outer>
Outer* Enclosing(const void* member, size_t offset) {
  return reinterpret_cast<Outer*>(const_cast<char*>(static_cast<const char*>(member)) - offset);
}

// Idle, prepare and check handles.
inline Link& ListOf(uv_idle_t& handle) { return handle.loop->idle_handles; }
inline Link& ListOf(uv_prepare_t& handle) { return handle.loop->prepare_handles; }
inline Link& ListOf(uv_check_t& handle) { return handle.loop->check_handles; }
inline auto CallbackOf(const uv_idle_t& handle) { return handle.idle_cb; }
inline auto CallbackOf(const uv_prepare_t& handle) { return handle.prepare_cb; }

template <typename Handle>
void RunFirst(Handle& handle) {
  MoveToHead(ListOf(handle), handle.queue);
}

template <typename Handle>
void RunLast(Handle& handle) {
  MoveToTail(ListOf(handle), handle.queue);
}

// Takes a started handle off its list, until RunFirst() or RunLast().
template <typename Handle>
void Suspend(Handle& handle) {
  if (!IsEmpty(handle.queue)) Unlink(handle.queue);
}

// The first and last idle handles, then the first and last prepare handles.
inline std::array<const Link*, 4> EarlyListEnds(const uv_loop_t* loop) {
  return {loop->idle_handles.next, loop->idle_handles.prev, loop->prepare_handles.next, loop->prepare_handles.prev};
}

// A loop that has any never sleeps.
inline bool HasIdleHandles(const uv_loop_t* loop) { return !IsEmpty(loop->idle_handles); }
// Pending callbacks to run, or descriptors to register.
inline bool HasWorkBeforePoll(const uv_loop_t* loop) {
  return !IsEmpty(loop->pending_queue) || !IsEmpty(loop->watcher_queue);
}

// Whether any started handle of the same type as `like` satisfies `matches`.
template <typename Handle, typename Matches>
bool AnyStarted(Handle& like, Matches matches) {
  const Link& list = ListOf(like);
  for (const Link* link = list.next; link != &list; link = link->next) {
    if (matches(*Enclosing<Handle>(link, offsetof(Handle, queue)))) return true;
  }
  return false;
}

// Takes a handle off the loop's books: uv_walk does not see it, and it needs no uv_close, which
// would cost the program one more iteration.
template <typename Handle>
void Hide(Handle& handle) {
  uv_unref(reinterpret_cast<uv_handle_t*>(&handle));
  Unlink(handle.handle_queue);
}

// The pending queue. A uv_poll_t that is never started lends it a watcher whose callback is ours.
inline Link& PendingQueue(uv_loop_t* loop) { return loop->pending_queue; }
inline Link& PendingLink(uv_poll_t& handle) { return handle.io_watcher.pending_queue; }
inline void SetPendingCallback(uv_poll_t& handle, uv_poll_cb callback) { handle.poll_cb = callback; }

// Closing handles run newest first.
inline bool HasClosingHandles(const uv_loop_t* loop) { return loop->closing_handles != nullptr; }

inline void CloseLast(uv_handle_t* handle, uv_close_cb callback) {
  uv_close(handle, callback);
  uv_handle_t* last = handle->loop->closing_handles = handle->next_closing;
  while (last->next_closing) last = last->next_closing;
  last->next_closing = handle;
  handle->next_closing = nullptr;
}

// Timers are ordered by deadline, then by start id. Their heap node follows timer_cb; libuv 1.48
// and later reuse it to link the due timers into a list before they run any.
constexpr size_t kTimerNodeOffset = offsetof(uv_timer_t, timer_cb) + sizeof(void*);

inline Link& ReadyLink(uv_timer_t& timer) {
  return *reinterpret_cast<Link*>(reinterpret_cast<char*>(&timer) + kTimerNodeOffset);
}

// In the loop's milliseconds; UINT64_MAX if there is no timer.
inline uint64_t NextDeadline(const uv_loop_t* loop) {
  return loop->timer_heap.min ? Enclosing<uv_timer_t>(loop->timer_heap.min, kTimerNodeOffset)->timeout : UINT64_MAX;
}

// Changes whenever any timer is started or stopped.
inline uint64_t TimerVersion(const uv_loop_t* loop) { return loop->timer_counter << 32 | loop->timer_heap.nelts; }

// Frees the start ids below `count`, keeping the order of the program's timers.
inline void ReserveStartIds(uv_loop_t* loop, uint64_t count) {
  loop->timer_counter += count;
  uv_walk(
      loop,
      [](uv_handle_t* handle, void* shift) {
        if (handle->type == UV_TIMER) reinterpret_cast<uv_timer_t*>(handle)->start_id += *static_cast<uint64_t*>(shift);
      },
      &count);
}

inline void StartTimerAt(uv_timer_t& timer, uv_timer_cb callback, uint64_t deadline, uint64_t start_id) {
  uv_loop_t* loop = timer.loop;
  const uint64_t time = loop->time, counter = loop->timer_counter;
  loop->time = deadline;
  loop->timer_counter = start_id;
  uv_timer_start(&timer, callback, 0, 0);
  loop->time = time;
  loop->timer_counter = counter;
}

// uv_loop_configure can block SIGPROF during poll, but cannot undo that.
constexpr unsigned long kBlockSigprofFlag = 1;
inline bool BlocksSigprof(const uv_loop_t* loop) { return loop->flags & kBlockSigprofFlag; }
inline void UnblockSigprof(uv_loop_t* loop) { loop->flags &= ~kBlockSigprofFlag; }

// Thread-pool requests.
using Work = uv__work;

inline Work* WorkAt(const Link* link) { return Enclosing<Work>(link, offsetof(Work, wq)); }
inline Link& LinkOf(Work& work) { return work.wq; }
// Tasks that have run and wait for their callback, and the lock of that list.
inline Link& FinishedQueue(uv_loop_t* loop) { return loop->wq; }
inline uv_mutex_t* FinishedMutex(uv_loop_t* loop) { return &loop->wq_mutex; }
inline uv_work_cb WorkCallback(const uv_req_t* request) { return reinterpret_cast<const uv_work_t*>(request)->work_cb; }

// Where each of the five request types keeps its Work.
constexpr size_t kWorkOffsets[] = {offsetof(uv_work_t, work_req), offsetof(uv_fs_t, work_req),
                                   offsetof(uv_getaddrinfo_t, work_req), offsetof(uv_getnameinfo_t, work_req),
                                   offsetof(uv_random_t, work_req)};

// Six words of every request that libuv never uses.
template <typename Data>
Data& SpareSpace(uv_req_t* request) {
  static_assert(sizeof(Data) <= sizeof request->reserved);
  return *reinterpret_cast<Data*>(request->reserved);
}

// A request that looks as if it is already running, so that uv_cancel takes its locks and gives up.
inline void MakeUncancellable(uv_work_t& request, uv_loop_t* loop) {
  request.type = UV_WORK;
  request.loop = request.work_req.loop = loop;
  Reset(request.work_req.wq);
}

}  // namespace loopscope::uv

#endif

// Follows each task from the queue to its callback by wrapping its work and done pointers.
// The wrappers outlive tracing, and keep the depth right for as long as a wrapped task exists.
#include "pool/pool.h"

#include "pool/depth.h"
#include "pool/hooks.h"

namespace loopscope::pool {
namespace {

constinit TaskLog task_log{};

}  // namespace

TaskLog& finished_tasks() { return task_log; }

}  // namespace loopscope::pool

#ifdef LOOPSCOPE_HOOKS

#include <algorithm>

#include "pool/submitter.h"
#include "pool/task_identity.h"
#include "record/clock.h"

namespace loopscope::pool {

std::atomic<uint32_t> unwrapped_running = 0;

namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

// What the collector may see of a pool thread. `start_ticks` is 0 between tasks, and is read before
// and after the rest to tell that they belong together.
struct alignas(64) PoolThread {
  std::atomic<uint64_t> start_ticks, submit_ticks;
  std::atomic<uintptr_t> family, detail;
  std::atomic<uint32_t> site;
  std::atomic<uint8_t> flags;
  std::atomic<bool> has_clock;
  ThreadClock clock;
};

constinit PoolThread pool_threads[1024]{};
std::atomic<uint16_t> pool_threads_seen = 0;
thread_local uint16_t this_pool_thread = 0;  // From 1.

std::atomic<uint32_t> peak_queued = 0;
std::atomic<uint64_t> adopted_ticks = 0;
std::atomic<bool> counts_earlier_tasks = true;
// Only ever compared with a mutex's address, so an entry that outlives its loop does no harm.
std::atomic<uv_loop_t*> known_loops[64];

template <size_t kType>
uv_req_t* RequestOf(uv::Work* work) {
  return uv::Enclosing<uv_req_t>(work, uv::kWorkOffsets[kType]);
}

[[gnu::noinline]] uint16_t RegisterPoolThread() {
  // Only a thread that cancels a task can pass for one more than libuv's limit. It shares the last entry.
  uint16_t seen = pool_threads_seen;
  while (seen < std::size(pool_threads) && !pool_threads_seen.compare_exchange_weak(seen, seen + 1)) {
  }
  if (seen >= std::size(pool_threads)) return this_pool_thread = seen;
  this_pool_thread = seen + 1;
  PoolThread& thread = pool_threads[this_pool_thread - 1];
  thread.clock = ThreadClock::OfThisThread();
  thread.has_clock = true;
  return this_pool_thread;
}

uint16_t ThisPoolThread() { return this_pool_thread ? this_pool_thread : RegisterPoolThread(); }

template <size_t kType>
void RunWork(uv::Work* work) {
  auto& stamps = uv::SpareSpace<TaskStamps>(RequestOf<kType>(work));
  stamps.pool_thread = ThisPoolThread();
  PoolThread& thread = pool_threads[stamps.pool_thread - 1];
  pool_depth.fetch_add(kOneRunning - kOneQueued, kRelaxed);
  thread.submit_ticks.store(stamps.submit_ticks, kRelaxed);
  thread.family.store(stamps.identity.family, kRelaxed);
  thread.detail.store(stamps.identity.detail, kRelaxed);
  thread.site.store(stamps.site, kRelaxed);
  thread.flags.store(stamps.flags, kRelaxed);
  thread.start_ticks.store(stamps.start_ticks = Ticks(), std::memory_order_release);
  layout.work[kType](work);
  stamps.end_ticks = Ticks();
  thread.start_ticks.store(0, std::memory_order_release);
  pool_depth.fetch_sub(kOneRunning, kRelaxed);
}

// The task is written out first, since the original callback frees the request.
template <size_t kType>
void RunDone(uv::Work* work, int status) {
  auto& stamps = uv::SpareSpace<TaskStamps>(RequestOf<kType>(work));
  const uint64_t ticks = Ticks();
  if (status == UV_ECANCELED) [[unlikely]] {
    pool_depth.fetch_sub(kOneQueued, kRelaxed);
    stamps.flags |= kCancelled;
    stamps.start_ticks = stamps.end_ticks = ticks;
  }
  Submitter* submitter = Submitter::current;
  if (IsTracking()) task_log.Put(stamps, ticks, submitter ? submitter->thread_id : TaskLog::kUntracedThread);
  if (stamps.site == 0 || !submitter) [[likely]]
    return layout.done[kType](work, status);
  submitter->BeginCallback(stamps);
  layout.done[kType](work, status);
  if (Submitter::current) Submitter::current->EndCallback();  // The callback may have stopped the tracer.
}

constexpr std::array kWorkWrappers{RunWork<0>, RunWork<1>, RunWork<2>, RunWork<3>, RunWork<4>};
constexpr std::array kDoneWrappers{RunDone<0>, RunDone<1>, RunDone<2>, RunDone<3>, RunDone<4>};

// A queue also holds its own head and two messages, which are libuv's variables and not tasks.
uv::Work* TaskAt(const uv::Link* link) { return layout.libuv->Contains(link) ? nullptr : uv::WorkAt(link); }

// The request whose done function is one of `functions`, or null.
template <typename Functions>
uv_req_t* Match(uv::Work* work, const Functions& functions, size_t& type) {
  type = std::ranges::find(functions, work->done) - functions.begin();
  return type == kRequestTypes ? nullptr : uv::Enclosing<uv_req_t>(work, uv::kWorkOffsets[type]);
}

// Null if it is wrapped already.
[[gnu::always_inline]] inline TaskStamps* Wrap(uv::Work* work, uint8_t flags) {
  size_t type;
  uv_req_t* request = Match(work, layout.done, type);
  if (!request) return nullptr;
  if (work->work) work->work = kWorkWrappers[type];
  work->done = kDoneWrappers[type];
  // Field by field: a temporary would be read back before the processor had finished storing it.
  auto& stamps = uv::SpareSpace<TaskStamps>(request) = {};
  stamps.flags = flags;
  const auto [family, detail] = Identify(request);
  stamps.identity.family = family;
  stamps.identity.detail = detail;
  stamps.submit_ticks = Ticks();
  return &stamps;
}

// Only under the pool's mutex does the queue grow, so the peak needs no compare-and-swap.
// Returns how many tasks are now outstanding.
uint32_t CountQueued() {
  const uint64_t depth = pool_depth.fetch_add(kOneQueued, kRelaxed) + kOneQueued;
  if (QueuedOf(depth) > peak_queued.load(kRelaxed)) peak_queued.store(QueuedOf(depth), kRelaxed);
  return QueuedOf(depth) + RunningOf(depth);
}

// With the loop's own mutex held. Of a task that was past the queue, only the end is seen.
TaskStamps* WrapFinished(const uv::Link* link) {
  uv::Work* work = uv::WorkAt(link);
  TaskStamps* stamps = work->work ? nullptr : Wrap(work, kQueuedBeforeTracing | kStartedBeforeTracing);
  if (stamps) stamps->start_ticks = stamps->end_ticks = stamps->submit_ticks;
  return stamps;
}

void LowerUnwrappedRunning(uint32_t limit, uint32_t most_removed) {
  uint32_t count = unwrapped_running;
  for (; count > limit && most_removed > 0; count = unwrapped_running) {
    if (!unwrapped_running.compare_exchange_strong(count, count - 1)) continue;
    pool_depth.fetch_sub(kOneRunning, kRelaxed);
    most_removed--;
  }
}

// With the pool's mutex held: the threads that are busy with something other than a wrapped task.
uint32_t CountUnwrappedRunning() {
  const uint32_t wrapped = RunningOf(pool_depth) - unwrapped_running;
  return layout.size - std::min(layout.size, *layout.idle_threads + wrapped);
}

}  // namespace

void AdoptQueues(bool pool_is_new) {
  adopted_ticks = Ticks();
  for (uv::Link* queue : {layout.queue, layout.slow_queue}) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list is circular.
    for (const uv::Link* link = queue->next; link != queue; link = link->next) {
      if (uv::Work* work = TaskAt(link); work && Wrap(work, kQueuedBeforeTracing)) CountQueued();
    }
  }
  counts_earlier_tasks = pool_is_new || layout.idle_threads;
  if (pool_is_new || !layout.idle_threads) return;
  const uint32_t running = CountUnwrappedRunning();
  pool_depth += running * kOneRunning;
  unwrapped_running += running;
}

Site WrapNewTasks() {
  for (const uv::Link* queue : {layout.queue, layout.slow_queue}) {
    uv::Work* work = TaskAt(queue->prev);
    TaskStamps* stamps = work ? Wrap(work, 0) : nullptr;
    if (!stamps) continue;
    const uint32_t outstanding = CountQueued();
    Submitter* submitter = Submitter::current;
    return submitter ? submitter->ChooseSite(*stamps, outstanding) : Site{};
  }
  return {};
}

void CaptureSite(Site site) { Submitter::current->probes->CaptureSite(site); }

// A pool thread that has finished a task puts it at the tail of its loop's list.
void OnOtherUnlock(pthread_mutex_t* mutex) {
  for (const auto& entry : known_loops) {
    uv_loop_t* loop = entry.load(kRelaxed);
    if (!loop || uv::FinishedMutex(loop) != mutex) continue;
    const uv::Link& finished = uv::FinishedQueue(loop);
    TaskStamps* stamps = uv::IsEmpty(finished) ? nullptr : WrapFinished(finished.prev);
    if (!stamps) return;
    stamps->submit_ticks = stamps->start_ticks = adopted_ticks;
    stamps->pool_thread = ThisPoolThread();
    return LowerUnwrappedRunning(0, 1);
  }
}

bool StartTracing() {
  if (InstallHooks()) return true;
  RemoveHooks();
  return false;
}

void StopTracing() {
  RemoveHooks();
  LowerUnwrappedRunning(0, UINT32_MAX);
}

void AddLoop(uv_loop_t* loop) {
  if (IsTracking()) {
    const LibuvLock lock(uv::FinishedMutex(loop));
    const uv::Link& finished = uv::FinishedQueue(loop);
    for (const uv::Link* link = finished.next; link != &finished; link = link->next) WrapFinished(link);
    // Published under the lock, so that no task can finish between the walk and the watch.
    const auto free = std::ranges::find(known_loops, nullptr, [](const auto& entry) { return entry.load(); });
    if (free != std::end(known_loops)) *free = loop;
  }
}

void RemoveLoop(uv_loop_t* loop) {
  for (auto& entry : known_loops) {
    if (entry == loop) entry = nullptr;
  }
}

State ReadState() {
  if (!IsTracking()) return {false, 0, 0, 0, true};
  if (unwrapped_running > 0) {
    // Earlier tasks of loops that are not traced end unseen.
    const LibuvLock lock(PoolMutex());
    LowerUnwrappedRunning(CountUnwrappedRunning(), UINT32_MAX);
  }
  const uint64_t depth = pool_depth;
  return {true, layout.size, QueuedOf(depth), RunningOf(depth), counts_earlier_tasks};
}

uint32_t TakePeakQueued() {
  const uint32_t peak = peak_queued.exchange(0);
  return std::max(peak, QueuedOf(pool_depth));
}

std::vector<TaskStamps> Outstanding() {
  std::vector<TaskStamps> tasks;
  for (uint16_t index = 0; index < pool_threads_seen; index++) {
    const PoolThread& thread = pool_threads[index];
    const uint64_t start_ticks = thread.start_ticks;
    const TaskStamps task{thread.submit_ticks,
                          start_ticks,
                          0,
                          {thread.family, thread.detail},
                          thread.site,
                          static_cast<uint16_t>(index + 1),
                          thread.flags};
    if (start_ticks != 0 && thread.start_ticks == start_ticks) tasks.push_back(task);
  }
  if (!IsTracking() || QueuedOf(pool_depth) == 0) return tasks;
  tasks.reserve(tasks.size() + 2);
  const LibuvLock lock(PoolMutex());
  for (const uv::Link* queue : {layout.queue, layout.slow_queue}) {
    const uv::Link* link = queue->next;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list is circular.
    while (link != queue && !TaskAt(link)) link = link->next;
    size_t type;
    uv_req_t* request = link == queue ? nullptr : Match(TaskAt(link), kDoneWrappers, type);
    if (request) tasks.push_back(uv::SpareSpace<TaskStamps>(request));
  }
  return tasks;
}

CpuUsage ReadUsage() {
  constexpr uint16_t kMostThreadsRead = 16;
  const uint16_t seen = pool_threads_seen, read = std::min(seen, kMostThreadsRead);
  CpuUsage total;
  for (uint16_t index = 0; index < read; index++) {
    const PoolThread& thread = pool_threads[index];
    const CpuUsage usage = thread.has_clock ? thread.clock.Read().value_or(CpuUsage{}) : CpuUsage{};
    total.running_ns += usage.running_ns / read * seen;
    total.runnable_ns += usage.runnable_ns / read * seen;
  }
  return total;
}

}  // namespace loopscope::pool

#else

namespace loopscope::pool {

bool StartTracing() { return false; }
void StopTracing() {}
void AddLoop(uv_loop_t*) {}
void RemoveLoop(uv_loop_t*) {}
State ReadState() { return {}; }
uint32_t SizeFromEnvironment() { return 0; }
uint32_t TakePeakQueued() { return 0; }
std::vector<TaskStamps> Outstanding() { return {}; }
CpuUsage ReadUsage() { return {}; }

}  // namespace loopscope::pool

#endif

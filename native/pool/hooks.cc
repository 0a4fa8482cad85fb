#include "pool/hooks.h"

#ifdef LOOPSCOPE_HOOKS

#include <dirent.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <string>

#include "platform/system.h"
#include "pool/pool.h"

namespace loopscope::pool {

Layout layout;

namespace {

using MutexCall = int(pthread_mutex_t*);
using OnceCall = int(pthread_once_t*, void (*)());

constexpr uint32_t kMaxPoolThreads = 1024;

// These slots are shared with all of Node when libuv is linked in, so the hooks must stay tiny.
ImportHook lock_hook, unlock_hook, once_hook, destroy_hook;

std::atomic<pthread_once_t*> pool_once = nullptr;
std::atomic<pthread_mutex_t*> pool_mutex = nullptr;

// Held while the pool is probed and adopted, which keeps other threads' submits waiting.
std::mutex setup_mutex;
bool installed = false;

std::atomic<bool> someone_is_locating = false;
thread_local bool locating = false;
thread_local bool probing = false;
thread_local uv::Work* probe = nullptr;
thread_local size_t probe_type = 0;

bool IsLocating() { return someone_is_locating.load(std::memory_order_relaxed) && locating; }

// The pool's mutex may not be initialised yet, so locking it is only pretended.
void Locate() {
  uv_loop_t loop{};
  uv_work_t request{};
  uv::MakeUncancellable(request, &loop);
  someone_is_locating = locating = true;
  uv_cancel(reinterpret_cast<uv_req_t*>(&request));
  someone_is_locating = locating = false;
}

// The pool's mutex is held and the probe is a queue's tail, so what follows it is that queue's head.
void ReadProbe() {
  layout.work[probe_type] = probe->work;
  layout.done[probe_type] = probe->done;
  uv::Link& link = uv::LinkOf(*probe);
  if (probe_type == 0) layout.queue = link.next;
  if (link.next != layout.queue) layout.slow_queue = link.next;
  uv::Unlink(link);
}

template <typename Request, typename Submit>
void ProbeWith(size_t type, Submit submit) {
  Request request{};
  probe_type = type;
  probe = reinterpret_cast<uv::Work*>(reinterpret_cast<char*>(&request) + uv::kWorkOffsets[type]);
  const bool submitted = submit(&request) == 0 && probe->done;
  if (submitted) probe->done(probe, UV_ECANCELED);  // Frees what the request holds.
  probe = nullptr;
}

void Probe() {
  uv_loop_t loop{};  // Never run: the probes only count themselves on it.
  const auto ignore = [](auto...) {};
  sockaddr_in address{};
  address.sin_family = AF_INET;
  char byte = 0;
  layout.libuv = &LoadedObject::Libuv();
  probing = true;
  ProbeWith<uv_work_t>(0, [&](auto* request) { return uv_queue_work(&loop, request, ignore, nullptr); });
  // fchmod never goes to io_uring.
  ProbeWith<uv_fs_t>(1, [&](auto* request) { return uv_fs_fchmod(&loop, request, -1, 0, ignore); });
  ProbeWith<uv_getaddrinfo_t>(
      2, [&](auto* request) { return uv_getaddrinfo(&loop, request, ignore, nullptr, "0", nullptr); });
  ProbeWith<uv_getnameinfo_t>(3, [&](auto* request) {
    return uv_getnameinfo(&loop, request, ignore, reinterpret_cast<sockaddr*>(&address), 0);
  });
  ProbeWith<uv_random_t>(4, [&](auto* request) { return uv_random(&loop, request, &byte, 1, 0, ignore); });
  probing = false;
}

// libuv has named its threads since 1.50.
uint32_t CountNamedThreads() {
  DIR* threads = opendir("/proc/self/task");
  if (!threads) return 0;
  uint32_t count = 0;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this directory stream.
  while (const dirent* entry = readdir(threads)) {
    count += ReadSmallFile(std::string("/proc/self/task/") + entry->d_name + "/comm") == "libuv-worker\n";
  }
  closedir(threads);
  return count;
}

// The environment no longer tells the size of a pool that started earlier.
void MeasureRunningPool() {
  if (layout.idle_threads) return;
  const auto statics = LoadedObject::Libuv().FindStatics(pool_mutex, {"nthreads", "idle_threads"});
  if (statics[0] && statics[1]) {
    layout.size = *static_cast<const unsigned*>(statics[0]);
    layout.idle_threads = static_cast<const unsigned*>(statics[1]);
  } else if (layout.size == 0) {
    layout.size = CountNamedThreads();
  }
}

// With setup_mutex held, once the pool runs.
void BeginTracking(bool pool_is_new) {
  if (!layout.queue) Probe();
  if (!layout.queue || !layout.slow_queue) return;
  if (!pool_is_new) MeasureRunningPool();
  const LibuvLock lock(pool_mutex);
  AdoptQueues(pool_is_new);
  tracking = true;
}

bool PoolHasStarted() { return __atomic_load_n(pool_once.load(), __ATOMIC_ACQUIRE) != PTHREAD_ONCE_INIT; }

// Every submit passes the once-guard first. Waiting for the program's own first task leaves it
// free to set UV_THREADPOOL_SIZE until then.
[[gnu::noinline]] int OnceBeforeTracking(pthread_once_t* once, void (*start)()) {
  if (probing) return 0;
  const std::lock_guard lock(setup_mutex);
  const bool pool_is_new = !PoolHasStarted();
  if (pool_is_new) layout.size = SizeFromEnvironment();
  const int result = once_hook.next<OnceCall>()(once, start);
  if (installed && !tracking) BeginTracking(pool_is_new);
  return result;
}

int HookedOnce(pthread_once_t* once, void (*start)()) {
  if (IsLocating()) [[unlikely]] {
    pool_once = once;
    return 0;
  }
  if (once == pool_once.load(std::memory_order_relaxed) && !tracking.load(std::memory_order_relaxed)) [[unlikely]] {
    return OnceBeforeTracking(once, start);
  }
  return once_hook.next<OnceCall>()(once, start);
}

int HookedLock(pthread_mutex_t* mutex) {
  if (!IsLocating()) return lock_hook.next<MutexCall>()(mutex);
  if (!pool_mutex) pool_mutex = mutex;  // uv_cancel takes the pool's mutex first.
  return 0;
}

[[gnu::noinline]] int UnlockPool(pthread_mutex_t* mutex) {
  Site site;
  if (tracking.load(std::memory_order_relaxed)) [[likely]] {
    site = WrapNewTasks();
  } else if (locating) {
    return 0;
  } else if (probe) {
    ReadProbe();
  }
  const int result = unlock_hook.next<MutexCall>()(mutex);
  if (site.number) [[unlikely]]
    CaptureSite(site);
  return result;
}

int HookedUnlock(pthread_mutex_t* mutex) {
  if (mutex == pool_mutex.load(std::memory_order_relaxed)) return UnlockPool(mutex);
  if (IsLocating()) [[unlikely]]
    return 0;
  if (unwrapped_running.load(std::memory_order_relaxed) > 0) [[unlikely]]
    OnOtherUnlock(mutex);
  return unlock_hook.next<MutexCall>()(mutex);
}

// An exit may find tracers still running. libuv aborts if it cannot destroy the pool's mutex, which
// the collector may be holding.
int HookedDestroy(pthread_mutex_t* mutex) { return mutex == pool_mutex ? 0 : destroy_hook.next<MutexCall>()(mutex); }

bool InstallAndLocate() {
  if (!unlock_hook.Install<MutexCall>("pthread_mutex_unlock", HookedUnlock,
                                      [](auto* m) { return pthread_mutex_unlock(m); }) ||
      !destroy_hook.Install<MutexCall>("pthread_mutex_destroy", HookedDestroy,
                                       [](auto* m) { return pthread_mutex_destroy(m); }) ||
      !once_hook.Install<OnceCall>("pthread_once", HookedOnce,
                                   [](auto... arguments) { return pthread_once(arguments...); })) {
    return false;
  }
  if (!pool_mutex) {
    if (lock_hook.Install<MutexCall>("pthread_mutex_lock", HookedLock, [](auto* m) { return pthread_mutex_lock(m); }))
      Locate();
    lock_hook.Remove();
  }
  return pool_mutex && pool_once;
}

}  // namespace

bool InstallHooks() {
  if (!uv::IsSupported()) return false;
  LoadedObject::Node();  // Found now, so that no hook has to look for it.
  const std::lock_guard lock(setup_mutex);
  installed = InstallAndLocate();
  if (installed && PoolHasStarted()) {
    pthread_once(pool_once, [] {});  // Waits for a start that is under way.
    BeginTracking(false);
  }
  return installed;
}

void RemoveHooks() {
  const std::lock_guard lock(setup_mutex);
  installed = tracking = false;
  once_hook.Remove();
  destroy_hook.Remove();
  unlock_hook.Remove();
}

pthread_mutex_t* PoolMutex() { return pool_mutex; }

// The same arithmetic as libuv's, in which a negative number wraps round.
uint32_t SizeFromEnvironment() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): libuv reads it in the same way, on the same threads.
  const char* text = std::getenv("UV_THREADPOOL_SIZE");
  return text ? std::clamp(static_cast<uint32_t>(std::strtol(text, nullptr, 10)), 1U, kMaxPoolThreads) : 4;
}

}  // namespace loopscope::pool

#endif

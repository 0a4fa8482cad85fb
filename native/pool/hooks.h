// Finds libuv's thread pool, which is all file-local variables, through redirected imports.
//
// 1. Cancelling a request that was never queued reveals the pool's once-guard and its mutex.
// 2. Once the pool runs, five probe requests reveal the queues, and the work and done functions of
//    each request type. They are unlinked before the mutex is released, so no thread ever sees them.
// 3. From then on, whenever the mutex is about to be released, a new task is at a queue's tail.
#pragma once

#include "platform/uv_internals.h"
#include "probes.h"

#ifdef LOOPSCOPE_HOOKS

#include <pthread.h>

#include <array>
#include <atomic>

namespace loopscope::pool {

constexpr size_t kRequestTypes = std::size(uv::kWorkOffsets);

// Written once, before the tracker's first call.
struct Layout {
  const LoadedObject* libuv;
  uv::Link* queue;
  uv::Link* slow_queue;  // DNS lookups.
  std::array<void (*)(uv::Work*), kRequestTypes> work;
  std::array<void (*)(uv::Work*, int), kRequestTypes> done;
  uint32_t size;  // 0 if unknown.
  // Null if the symbol table has been stripped, or was not needed.
  const unsigned* idle_threads;
};
extern Layout layout;

bool InstallHooks();
void RemoveHooks();
// True once the pool runs and the tracker has adopted its queues.
inline std::atomic<bool> tracking = false;
inline bool IsTracking() { return tracking; }

// Holds a mutex of libuv's without passing through the hooks.
class LibuvLock {
 public:
  explicit LibuvLock(pthread_mutex_t* mutex) : mutex_(mutex) { pthread_mutex_lock(mutex); }
  LibuvLock(const LibuvLock&) = delete;
  ~LibuvLock() { pthread_mutex_unlock(mutex_); }

 private:
  pthread_mutex_t* mutex_;
};
pthread_mutex_t* PoolMutex();

// The tracker's side. The first two run with the pool's mutex held.
void AdoptQueues(bool pool_is_new);
// The site's number is 0 unless the task's submit stack is wanted.
Site WrapNewTasks();
void CaptureSite(Site site);
// While this is above zero, OnOtherUnlock() is told of every other mutex that libuv releases.
extern std::atomic<uint32_t> unwrapped_running;
void OnOtherUnlock(pthread_mutex_t* mutex);

}  // namespace loopscope::pool

#endif

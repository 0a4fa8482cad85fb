// What is recorded of one thread-pool task.
#pragma once

#include <cstdint>
#include <string>

namespace loopscope {

// Enough to name a task later, off the hot path. Equal for tasks of the same name.
struct TaskIdentity {
  // One of the constants below, or the address of the type string of one of Node's own jobs.
  uintptr_t family = 0;
  // For fs, the uv_fs_type. For an addon, its function. For Node's jobs, the vtable.
  uintptr_t detail = 0;

  static constexpr uintptr_t kOther = 0, kFs = 1, kLookup = 2, kLookupService = 3, kRandom = 4, kAddon = 5;
  auto operator<=>(const TaskIdentity&) const = default;
  size_t Hash() const { return (family * 31 + detail) * 0x9e3779b97f4a7c15 >> 58; }  // 0 to 63.
};

// The name as the file has it. Slow: it may search symbol tables.
std::string RawTaskName(TaskIdentity identity);

enum TaskFlag : uint8_t {
  kCancelled = 1 << 0,
  kQueuedBeforeTracing = 1 << 1,
  kStartedBeforeTracing = 1 << 2,
};

// Rides in the request's spare words. The submitting thread, the pool thread and the submitting
// thread again write it in turn, ordered by libuv's own locks.
struct TaskStamps {
  uint64_t submit_ticks = 0;
  uint64_t start_ticks = 0;
  uint64_t end_ticks = 0;
  TaskIdentity identity = {};
  uint32_t site = 0;         // The number of its sampled submit stack, or 0.
  uint16_t pool_thread = 0;  // From 1; 0 if none is known.
  uint8_t flags = 0;
  uint8_t step = 0;  // How many sampled tasks led to this one, each from the callback of the one before.
};

struct FinishedTask {
  TaskStamps stamps = {};
  uint64_t callback_ticks = 0;
};

}  // namespace loopscope

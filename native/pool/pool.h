// The process's one thread pool. The collector's mutex guards every call.
#pragma once

#include <uv.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "platform/system.h"
#include "pool/task.h"
#include "pool/task_log.h"

namespace loopscope::pool {

// False where the hooks cannot be installed. Never starts the pool.
bool StartTracing();
void StopTracing();

// On the loop's thread. Tasks that were past the queue when tracing began are found through their loop.
void AddLoop(uv_loop_t* loop);
void RemoveLoop(uv_loop_t* loop);

TaskLog& finished_tasks();

struct State {
  bool started;
  uint32_t size;  // 0 if it is unknown, or the pool has not started.
  uint32_t queued;
  uint32_t running;
  bool counts_earlier_tasks;  // Whether `running` takes in tasks that began before tracing.
};
State ReadState();

// The size that the pool would have if it started now. Never on the collector's thread: getenv
// reads freed memory if the program sets a variable at the same moment.
uint32_t SizeFromEnvironment();

// The deepest the queue has been since the last call.
uint32_t TakePeakQueued();

// The tasks that are running, then the first of each queue, whose start_ticks are 0.
std::vector<TaskStamps> Outstanding();

// An estimate for all pool threads together, from a bounded number of them.
CpuUsage ReadUsage();

}  // namespace loopscope::pool

// A task is
//
//   | name | 0 | new loop | extra |  [flags, site]  [loop's thread id + 1]  pool thread
//   callback time since the last task's, signed | callback delay | run | wait
#include "pool/pool_encoder.h"

#include <algorithm>
#include <utility>

#include "pool/depth.h"

namespace loopscope {
namespace {

constexpr uint64_t kHasExtra = 1;
constexpr uint64_t kHasThread = 2;

}  // namespace

void PoolEncoder::Begin(uint64_t now_ns) {
  pool::finished_tasks().Drain([](const FinishedTask&, uint32_t) { return true; });
  pool::finished_tasks().TakeDropped();
  notes_.Begin(now_ns);
  last_callback_ns_ = now_ns;
}

const std::string& PoolEncoder::NameOf(TaskIdentity identity) {
  const auto [entry, is_new] = names_.try_emplace(identity);
  if (is_new) entry->second = RawTaskName(identity);
  return entry->second;
}

void PoolEncoder::Drain(const Timebase& timebase) {
  pool::finished_tasks().Drain([&](const FinishedTask& task, uint32_t thread_id) {
    if (timebase.IsAhead(task.callback_ticks)) return false;
    Encode(task, thread_id, timebase);
    return true;
  });
  if (const uint64_t dropped = pool::finished_tasks().TakeDropped())
    notes_.Add({Tag::kDropped, timebase.now().ns, {dropped}});
}

inline void PoolEncoder::Encode(const FinishedTask& task, uint32_t thread_id, const Timebase& timebase) {
  const TaskStamps& stamps = task.stamps;
  NameInChunk& name = names_in_chunk_[stamps.identity.Hash()];
  if (name.text == 0 || name.identity != stamps.identity)
    name = {stamps.identity, notes_.Intern(NameOf(stamps.identity))};

  const uint64_t callback_ns = timebase.ToNs(task.callback_ticks);
  const uint64_t end_ns = std::min(callback_ns, timebase.ToNs(stamps.end_ticks));
  const uint64_t start_ns = std::min(end_ns, timebase.ToNs(stamps.start_ticks));
  const uint64_t submit_ns = std::min(start_ns, timebase.ToNs(stamps.submit_ticks));

  const bool has_extra = stamps.flags || stamps.site, has_thread = thread_id != thread_id_;
  records_.Put(RecordHead(name.text, (has_extra ? kHasExtra : 0) | (has_thread ? kHasThread : 0)));
  if (has_extra) records_.Put(stamps.flags, stamps.site);
  if (has_thread) records_.Put(static_cast<uint32_t>((thread_id_ = thread_id) + 1));
  records_.Put(stamps.pool_thread, SignedDelta(last_callback_ns_, callback_ns), callback_ns - end_ns, end_ns - start_ns,
               start_ns - submit_ns);
  last_callback_ns_ = callback_ns;
  earliest_ns_ = std::min(earliest_ns_, submit_ns);
  events_++;
}

Chunk PoolEncoder::Seal(const Timebase& timebase, uint32_t peak_queued) {
  const uint64_t now_ns = timebase.now().ns;
  const pool::State state = pool::ReadState();
  // Whether the threads compute or wait matters only when there are more tasks than threads.
  const bool is_contended = peak_queued > 1 || state.queued > 0;
  const CpuUsage usage = is_contended ? pool::ReadUsage() : CpuUsage{};
  if (state.started && cores_ == 0) cores_ = uv_available_parallelism();
  notes_.Add({Tag::kPoolState,
              now_ns,
              {state.started ? state.size : 0, state.queued, state.running, peak_queued, cores_, usage.running_ns,
               usage.runnable_ns}});
  for (const TaskStamps& task : pool::Outstanding()) {
    const bool is_running = task.start_ticks != 0;
    const uint64_t since_ns = is_running ? timebase.ToNs(task.start_ticks) : now_ns;
    const uint64_t wait_ns = since_ns - std::min(since_ns, timebase.ToNs(task.submit_ticks));
    notes_.Add(
        {Tag::kOutstanding, since_ns, {task.pool_thread, wait_ns, task.flags, task.site}, NameOf(task.identity)});
  }

  Chunk chunk = notes_.Seal({}, records_.bytes(), std::exchange(earliest_ns_, UINT64_MAX), now_ns);
  chunk.header.kind = StreamKind::kPool;
  chunk.header.events += std::exchange(events_, 0);
  records_.Clear();
  names_in_chunk_ = {};
  thread_id_ = TaskLog::kUntracedThread;
  last_callback_ns_ = now_ns;
  return chunk;
}

}  // namespace loopscope

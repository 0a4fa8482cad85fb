// The process's one background thread. It empties every ring, runs the watchdogs, and hands sealed
// chunks to the tracers. It never touches the disk, so its mutex is never held for long.
//
// Lock order: this mutex, then libuv's pool mutex or a file's mutex, then a ChunkBuilder's.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "pool/pool_encoder.h"
#include "record/clock.h"
#include "session/subscription.h"

namespace loopscope {

class TracedLoop;

// Every method but Get(), Lock(), IsChunkDue() and pool_notes() needs the lock.
class Collector {
 public:
  static Collector& Get();
  [[nodiscard]] std::unique_lock<std::mutex> Lock() { return std::unique_lock(mutex_); }
  static bool IsChunkDue(size_t bytes, uint64_t age_ns);

  // Readies everything for one more tracer, and returns the time at which it begins.
  uint64_t Prepare(bool wants_pool);
  std::shared_ptr<Destination> DestinationOf(const std::shared_ptr<TraceFile>& file, const TracerOptions& options,
                                             uint32_t flags);
  void Join(TracedLoop& loop, Subscription& subscription);
  void Leave(TracedLoop& loop);

  // Empties the rings of that loop and of the pool.
  void CatchUp(TracedLoop& loop);
  // Seals their chunks. `end` applies to the streams of `ending`, or of every tracer if that is null.
  void Publish(TracedLoop& loop, const Subscription* ending, StreamEnd end);

  bool has_pool() const { return has_pool_; }
  ChunkBuilder& pool_notes() { return pool_.notes(); }
  void UpdatePeaks();

 private:
  Collector() = default;
  void Run(uint64_t generation);
  void Visit();
  void PublishPool(const Subscription* ending, StreamEnd end);
  void FinishAtExit();
  template <typename Visitor>
  void ForEachSubscription(Visitor visit);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<TracedLoop*> loops_;
  // When the thread should next wake. After a freeze, a loop that exits may well visit before it does.
  uint64_t due_ns_ = UINT64_MAX;
  uint64_t generation_ = 0;  // A thread runs until this changes.
  bool has_exit_handler_ = false;
  Timebase timebase_;
  uint64_t refilled_ns_ = 0;

  bool has_pool_ = false;
  PoolEncoder pool_;
  uint64_t pool_sealed_ns_ = 0;
  uint32_t peak_queued_ = 0;  // In the open chunk.
};

}  // namespace loopscope

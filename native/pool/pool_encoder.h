// Turns finished tasks into records. Guarded by the collector's mutex, but for notes().
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "pool/pool.h"
#include "record/chunk_builder.h"
#include "record/clock.h"
#include "record/record_buffer.h"

namespace loopscope {

class PoolEncoder {
 public:
  // Discards the tasks of any earlier recording.
  void Begin(uint64_t now_ns);
  ChunkBuilder& notes() { return notes_; }

  void Drain(const Timebase& timebase);
  // Ends the chunk with the pool's state, and the tasks that are outstanding.
  Chunk Seal(const Timebase& timebase, uint32_t peak_queued);

  size_t size() { return records_.bytes().size() + notes_.size(); }

 private:
  void Encode(const FinishedTask& task, uint32_t thread_id, const Timebase& timebase);
  const std::string& NameOf(TaskIdentity identity);

  struct NameInChunk {
    TaskIdentity identity;
    uint32_t text = 0;
  };

  ChunkBuilder notes_;
  RecordBuffer records_;
  std::map<TaskIdentity, std::string> names_;
  std::array<NameInChunk, 64> names_in_chunk_{};
  uint32_t events_ = 0;
  uint32_t thread_id_ = TaskLog::kUntracedThread;
  uint64_t last_callback_ns_ = 0;
  uint64_t earliest_ns_ = UINT64_MAX;
  uint32_t cores_ = 0;
};

}  // namespace loopscope

// Turns one loop's ring words into records, and knows from them what the loop is doing.
// Guarded by the collector's mutex, but for notes().
#pragma once

#include <cstdint>
#include <string>

#include "loop/phase_log.h"
#include "record/chunk_builder.h"
#include "record/record_buffer.h"

namespace loopscope {

// Signs that a sleeping loop was ready to wake before it did.
struct Denial {
  uint64_t runnable_ns = 0;     // Its thread has just spent this long waiting for a core.
  uint64_t frozen_from_ns = 0;  // No thread of the process ran between these two.
  uint64_t frozen_until_ns = 0;
};

class LoopEncoder {
 public:
  LoopEncoder(Code phase, uint64_t now_ns);

  ChunkBuilder& notes() { return notes_; }
  void set_stall_threshold_ns(uint64_t ns) { stall_threshold_ns_ = ns; }

  // Encodes everything up to the timebase's newest anchor.
  void Drain(PhaseLog& log, const Timebase& timebase, const Denial& denial);
  // What the portable back end knows of the open poll, until the next Drain().
  void AssumeWaited(uint64_t waited_ns, uint64_t now_ns);
  Chunk Seal(uint64_t now_ns);

  size_t size() { return records_.bytes().size() + notes_.size(); }
  uint64_t polls() const { return polls_; }
  // Phases besides poll and check.
  uint64_t other_phases() const { return other_phases_; }
  bool asleep() const { return open_wait_ns_ > 0 && busy_ns_ == 0; }
  // How long the open busy stretch had lasted at the last Drain().
  uint64_t busy_ns() const { return busy_ns_; }
  uint64_t open_wait_ns() const { return open_wait_ns_; }
  // All the time asleep up to then.
  uint64_t total_wait_ns() const { return closed_wait_ns_ + open_wait_ns_; }
  // When the latest stall that is over ended, or 0.
  uint64_t last_stall_end_ns() const { return last_stall_end_ns_; }

 private:
  size_t ReadBusyRun(std::span<const uint64_t> words, const Timebase& timebase);
  bool ReadWord(uint64_t word, const Timebase& timebase);
  void Enter(Code phase, uint64_t ns);
  void Wake(uint64_t ns);
  uint64_t OversleptNs(uint64_t wake_ns);
  void ReadRareWord(Code code, uint64_t value);
  void BeginChunk();

  ChunkBuilder notes_;
  RecordBuffer records_;
  std::string preamble_;
  uint32_t events_ = 0;
  uint64_t earliest_ns_ = 0;
  uint64_t opening_phase_start_ns_ = 0;
  uint64_t stall_threshold_ns_ = UINT64_MAX;

  Code phase_;
  uint64_t phase_start_ns_;
  uint64_t last_ns_;  // The start of the phase, or the end of its wait.
  uint64_t stretch_start_ns_;
  uint64_t polls_ = 0;
  uint64_t other_phases_ = 0;
  uint64_t depth_ = 0;
  uint64_t next_depth_ = 0;
  uint64_t gap_ = 0;
  bool sleeping_ = false;
  uint64_t timeout_ns_ = 0;
  Denial denial_;
  uint64_t drained_ns_ = 0;
  uint64_t drain_start_ns_ = 0;
  uint64_t drain_kind_ = 0;

  uint64_t closed_wait_ns_ = 0;
  uint64_t open_wait_ns_ = 0;
  uint64_t busy_ns_ = 0;
  uint64_t last_stall_end_ns_ = 0;
};

}  // namespace loopscope

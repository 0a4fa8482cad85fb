// The common records are one varint:   | nanoseconds since the last stamp | kind: 3 bits |
// The pool's depth, when it changes:   | queued | running: 3 bits, 7 if it follows | 6 |
#include "loop/loop_encoder.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace loopscope {
namespace {

constexpr uint64_t kWakeKind = 1;
constexpr uint64_t kDepthKind = 6;
constexpr uint64_t kNoKind = 7;
// By Code.
constexpr uint8_t kPhaseKinds[] = {kNoKind, kNoKind, 3, kNoKind, kNoKind, kNoKind, 0, 2, 4, 5};

// A word keeps the low 56 bits of its stamp.
uint64_t FullTicks(uint64_t word, uint64_t near_ticks) {
  return near_ticks + (static_cast<int64_t>((word & ~uint64_t{0xff}) - (near_ticks << 8)) >> 8);
}

}  // namespace

LoopEncoder::LoopEncoder(Code phase, uint64_t now_ns)
    : phase_(phase), phase_start_ns_(now_ns), last_ns_(now_ns), stretch_start_ns_(now_ns) {
  depth_ = next_depth_ = pool_depth.load(std::memory_order_relaxed);
  notes_.Begin(now_ns);
  BeginChunk();
}

void LoopEncoder::Drain(PhaseLog& log, const Timebase& timebase, const Denial& denial) {
  const Timebase::Anchor now = timebase.now();
  denial_ = denial;
  drained_ns_ = now.ns;
  log.Drain([&](std::span<const uint64_t> words) -> size_t {
    if (const size_t taken = ReadBusyRun(words, timebase)) return taken;
    return ReadWord(words[0], timebase) ? 1 : 0;
  });
  open_wait_ns_ = (sleeping_ ? now.ns : last_ns_) - phase_start_ns_;
  busy_ns_ = sleeping_ ? 0 : now.ns - stretch_start_ns_;
}

// Polls and checks in a row, which is what the fastest loops write. It does what ReadWord() would,
// with its state in registers.
size_t LoopEncoder::ReadBusyRun(std::span<const uint64_t> words, const Timebase& timebase) {
  constexpr size_t kLongestRun = 512;
  if (gap_ || next_depth_ != depth_ || last_ns_ != phase_start_ns_ || phase_ == Code::kScript) return 0;
  const Timebase::Segment segment = timebase.latest();
  const uint64_t threshold_ns = stall_threshold_ns_;
  uint64_t last_ns = last_ns_, stretch_start_ns = stretch_start_ns_, polls = 0;
  char* out = records_.Reserve(kLongestRun);
  size_t taken = 0;
  for (const uint64_t word : words.first(std::min(words.size(), kLongestRun))) {
    const bool is_poll = static_cast<Code>(word) == Code::kPoll;
    const uint64_t elapsed = (word - (segment.start.ticks << 8)) >> 8;
    if ((!is_poll && static_cast<Code>(word) != Code::kCheck) || elapsed > segment.ticks) break;
    const uint64_t ns = std::max(segment.ToNs(elapsed), last_ns);
    if (ns - stretch_start_ns >= threshold_ns) break;
    out = PutVarint(out, RecordHead(ns - last_ns, kPhaseKinds[static_cast<uint8_t>(word)]));
    last_ns = ns;
    stretch_start_ns = is_poll ? ns : stretch_start_ns;
    polls += is_poll;
    taken++;
  }
  if (taken == 0) return 0;
  records_.Commit(out);
  phase_ = static_cast<Code>(words[taken - 1]);
  phase_start_ns_ = last_ns_ = last_ns;
  stretch_start_ns_ = stretch_start_ns;
  polls_ += polls;
  events_ += taken;
  sleeping_ = false;
  return taken;
}

// False if the word has to wait for the next anchor.
bool LoopEncoder::ReadWord(uint64_t word, const Timebase& timebase) {
  const auto code = static_cast<Code>(word);
  if (code > Code::kDrainEnd) {
    ReadRareWord(code, word >> 8);
    return true;
  }
  const uint64_t ticks = FullTicks(word, timebase.now().ticks);
  if (timebase.IsAhead(ticks)) return false;
  const uint64_t ns = timebase.ToNs(ticks);
  if (code < Code::kWake) {
    Enter(code, std::max(ns, last_ns_));
  } else {
    ReadRareWord(code, ns);
  }
  return true;
}

void LoopEncoder::Enter(Code phase, uint64_t ns) {
  if (next_depth_ != depth_) {
    depth_ = next_depth_;
    const uint32_t running = RunningOf(depth_);
    records_.Put(RecordHead(uint64_t{QueuedOf(depth_)} << 3 | std::min(running, 7U), kDepthKind));
    if (running >= 7) records_.Put(running);
  }
  const auto number = static_cast<uint8_t>(phase);
  if (gap_) [[unlikely]] {
    const uint64_t phases = gap_ & ((1 << PhaseLog::kGapBits) - 1), polls = gap_ >> PhaseLog::kGapBits;
    records_.Put(TaggedHead(Tag::kGap), number, ns - last_ns_, phases, polls);
    gap_ = 0;
    polls_ += polls;
    stretch_start_ns_ = ns;
  } else if (kPhaseKinds[number] == kNoKind) [[unlikely]] {
    records_.Put(TaggedHead(Tag::kBoundary), number, ns - last_ns_);
  } else {
    records_.Put(RecordHead(ns - last_ns_, kPhaseKinds[number]));
  }
  // Time outside the loop is a stretch of its own.
  if (phase == Code::kPoll || phase == Code::kScript || phase_ == Code::kScript) {
    if (ns - stretch_start_ns_ >= stall_threshold_ns_) last_stall_end_ns_ = ns;
    stretch_start_ns_ = ns;
  }
  events_++;
  polls_ += phase == Code::kPoll;
  other_phases_ += phase != Code::kPoll && phase != Code::kCheck;
  closed_wait_ns_ += last_ns_ - phase_start_ns_;
  phase_ = phase;
  phase_start_ns_ = last_ns_ = ns;
  sleeping_ = false;
}

// How much of the end of a sleep was not by choice, because the loop was not given the CPU.
uint64_t LoopEncoder::OversleptNs(uint64_t wake_ns) {
  constexpr int64_t kThawNs = 15'000'000;
  const auto beyond = [](uint64_t value, uint64_t limit) { return value - std::min(value, limit); };
  const uint64_t slept_ns = wake_ns - last_ns_;
  // The kernel may itself add half a percent to a timeout.
  const uint64_t overdue_ns = timeout_ns_ > 0 ? beyond(slept_ns, timeout_ns_ + timeout_ns_ / 200) : 0;
  // Some of the wait for a core may have come after the wake.
  const uint64_t queued_ns = beyond(std::exchange(denial_.runnable_ns, 0), beyond(drained_ns_, wake_ns));
  const bool woke_on_thaw = std::llabs(static_cast<int64_t>(wake_ns - denial_.frozen_until_ns)) < kThawNs;
  const uint64_t frozen_ns = woke_on_thaw ? beyond(wake_ns, denial_.frozen_from_ns) : 0;
  return std::min(slept_ns, std::max({overdue_ns, queued_ns, frozen_ns}));
}

void LoopEncoder::Wake(uint64_t ns) {
  // Less than a stall's worth is left in the wait, where the scheduler's ordinary latency belongs.
  const uint64_t overslept_ns = ns - last_ns_ >= stall_threshold_ns_ ? OversleptNs(ns) : 0;
  if (overslept_ns >= stall_threshold_ns_) {
    ns -= overslept_ns;
    notes_.Add({Tag::kOverslept, ns, {overslept_ns}});
  }
  records_.Put(RecordHead(ns - last_ns_, kWakeKind));
  last_ns_ = stretch_start_ns_ = ns;
  sleeping_ = false;
}

void LoopEncoder::ReadRareWord(Code code, uint64_t value) {
  switch (code) {
    case Code::kSleep:
      sleeping_ = true;
      timeout_ns_ = value * 1'000'000;
      break;
    case Code::kWake:
      Wake(std::max(value, last_ns_));
      break;
    case Code::kWaited:
      Wake(last_ns_ + value);
      break;
    case Code::kDepth:
      next_depth_ = value;
      break;
    case Code::kGap:
      gap_ = value;
      break;
    case Code::kDrainStart:
      drain_start_ns_ = value;
      break;
    case Code::kDrainKind:
      drain_kind_ = value;
      break;
    case Code::kDrainEnd:
      notes_.Add({Tag::kDrain, drain_start_ns_, {std::max(value, drain_start_ns_) - drain_start_ns_, drain_kind_}});
      break;
    default:
      break;
  }
}

void LoopEncoder::AssumeWaited(uint64_t waited_ns, uint64_t now_ns) {
  if (phase_ != Code::kPoll || last_ns_ != phase_start_ns_) return;
  const uint64_t elapsed_ns = now_ns - phase_start_ns_;
  // Entering the wait takes a moment, which is not a sign of work.
  const bool is_working = elapsed_ns > waited_ns + 1'000'000;
  open_wait_ns_ = is_working ? waited_ns : elapsed_ns;
  busy_ns_ = elapsed_ns - open_wait_ns_;
}

// The state that a reader needs to begin here: polls | phase | wait | queued | running
void LoopEncoder::BeginChunk() {
  preamble_.clear();
  AppendVarints(preamble_, {polls_, static_cast<uint8_t>(phase_), last_ns_ - phase_start_ns_, QueuedOf(depth_),
                            RunningOf(depth_)});
  earliest_ns_ = std::min(stretch_start_ns_, phase_start_ns_);
  opening_phase_start_ns_ = phase_start_ns_;
}

// The preamble ends with how long before the chunk's end its first phase began, and how long the
// phase that is open at its end has slept.
Chunk LoopEncoder::Seal(uint64_t now_ns) {
  AppendVarints(preamble_, {now_ns - opening_phase_start_ns_, open_wait_ns_});
  Chunk chunk = notes_.Seal(std::move(preamble_), records_.bytes(), earliest_ns_, now_ns);
  chunk.header.events += std::exchange(events_, 0);
  records_.Clear();
  BeginChunk();
  return chunk;
}

}  // namespace loopscope

// The ring into which one loop's markers write, and from which the collector reads.
// The writing side never allocates, locks or makes a system call. When it is full it drops and counts.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "pool/depth.h"
#include "record/clock.h"

namespace loopscope {

// A word of the ring is | value: 56 bits | code: 8 bits |. The phases' numbers are the file's.
enum class Code : uint8_t {
  // The value is the low bits of Ticks() as the phase begins.
  kScript,
  kUnknown,
  kTimers,
  kPending,
  kIdle,
  kPrepare,
  kPoll,
  kCheck,
  kClose,
  kPendingAfterPoll,
  // Stamps too.
  kWake,
  kDrainStart,
  kDrainEnd,
  // Plain values.
  kSleep,      // The timeout in milliseconds, or 0 for none.
  kWaited,     // The nanoseconds that this poll has slept, from the portable back end.
  kDepth,      // The pool's depth for the phases that follow.
  kDrainKind,  // | partial | queue |, between a drain's start and end.
  kGap,        // | polls: 28 bits | phases: 28 bits | that were dropped before the next phase.
};

class PhaseLog {
 public:
  // 2 MB: a tenth of a second of the fastest loop, five times what the collector leaves between visits.
  static constexpr uint64_t kWords = 1 << 18;
  static constexpr int kGapBits = 28;

  explicit PhaseLog(Code phase) : phase_(phase) {}

  Code phase() const { return phase_; }

  void Enter(Code phase) {
    phase_ = phase;
    const uint64_t depth = pool_depth.load(std::memory_order_relaxed);
    const uint64_t head = head_.load(std::memory_order_relaxed);
    if (depth != depth_ || head >= limit_) [[unlikely]]
      return EnterSlowly(phase, depth);
    words_[head % kWords] = Word(phase, Ticks());
#ifdef __GNUC__
    __builtin_prefetch(&words_[(head + 16) % kWords], 1);
#endif
    head_.store(head + 1, std::memory_order_release);
  }

  // Publishes all of the words or none.
  template <typename... Words>
  void Put(Words... words) {
    uint64_t head = head_.load(std::memory_order_relaxed);
    if (head >= limit_ && (dropped_phases_ > 0 || !FindRoom())) [[unlikely]]
      return Drop();
    ((words_[head++ % kWords] = words), ...);
    head_.store(head, std::memory_order_release);
  }

  static uint64_t Word(Code code, uint64_t value) { return value << 8 | static_cast<uint8_t>(code); }

  // On the collector's side. `read` gets runs of words, and says how many it has taken.
  template <typename Read>
  void Drain(Read read) {
    const uint64_t head = head_.load(std::memory_order_acquire);
    uint64_t tail = tail_.load(std::memory_order_relaxed);
    for (size_t taken = 1; tail != head && taken > 0; tail += taken) {
      taken = read(std::span<const uint64_t>(&words_[tail % kWords], std::min(head - tail, kWords - tail % kWords)));
    }
    tail_.store(tail, std::memory_order_release);
  }

 private:
  // The most words that one call writes after it has checked the limit.
  static constexpr uint64_t kSlack = 4;

  void EnterSlowly(Code phase, uint64_t depth);
  bool FindRoom();
  void Drop();

  // The loop thread's.
  const std::unique_ptr<uint64_t[]> words_{new uint64_t[kWords]};
  std::atomic<uint64_t> head_ = 0;
  uint64_t limit_ = 0;  // 0 while dropping, so that every write takes the slow path.
  uint64_t depth_ = UINT64_MAX;
  Code phase_;
  uint32_t dropped_phases_ = 0;
  uint32_t dropped_polls_ = 0;

  alignas(64) std::atomic<uint64_t> tail_ = 0;
};

}  // namespace loopscope

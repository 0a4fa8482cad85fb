#include "loop/phase_log.h"

#include <algorithm>

namespace loopscope {

bool PhaseLog::FindRoom() {
  limit_ = tail_.load(std::memory_order_acquire) + kWords - kSlack;
  return head_.load(std::memory_order_relaxed) < limit_;
}

// The open phase is incomplete once any of its words is dropped, so it counts as lost.
void PhaseLog::Drop() {
  dropped_phases_ = std::max(dropped_phases_, 1U);
  limit_ = 0;
}

void PhaseLog::EnterSlowly(Code phase, uint64_t depth) {
  const uint64_t ticks = Ticks();
  uint64_t head = head_.load(std::memory_order_relaxed);
  if (head >= limit_ && !FindRoom()) {
    Drop();
    dropped_phases_++;
    dropped_polls_ += phase == Code::kPoll;
    return;
  }
  if (dropped_phases_ > 0) {
    const uint64_t phases = std::min(dropped_phases_, (1U << kGapBits) - 1);
    words_[head++ % kWords] = Word(Code::kGap, uint64_t{dropped_polls_} << kGapBits | phases);
    dropped_phases_ = dropped_polls_ = 0;
  }
  if (depth != depth_) words_[head++ % kWords] = Word(Code::kDepth, depth_ = depth);
  words_[head++ % kWords] = Word(phase, ticks);
  head_.store(head, std::memory_order_release);
}

}  // namespace loopscope

// The ring of finished tasks. Every loop's thread writes to it without a lock; the collector reads.
#pragma once

#include <atomic>
#include <cstdint>

#include "pool/task.h"

namespace loopscope {

// All zeroes when new, so that its pages cost nothing until they are used.
class TaskLog {
 public:
  static constexpr uint32_t kUntracedThread = UINT32_MAX;

  void Put(const TaskStamps& stamps, uint64_t callback_ticks, uint32_t thread_id) {
    uint64_t position = head_.load(std::memory_order_relaxed);
    do {
      if (position >= tail_.load(std::memory_order_acquire) + kSlots) [[unlikely]] {
        dropped_.fetch_add(1, std::memory_order_relaxed);
        return;
      }
    } while (!head_.compare_exchange_weak(position, position + 1, std::memory_order_relaxed));
#ifdef __GNUC__
    __builtin_prefetch(&slots_[(position + 4) % kSlots], 1);
#endif
    Slot& slot = slots_[position % kSlots];
    slot.task = {stamps, callback_ticks};
    slot.thread_id = thread_id;
    slot.ready.store(static_cast<uint32_t>(position + 1), std::memory_order_release);
  }

  // Stops at the first task for which `read` returns false.
  template <typename Read>
  void Drain(Read read) {
    uint64_t tail = tail_.load(std::memory_order_relaxed);
    for (;; tail++) {
      const Slot& slot = slots_[tail % kSlots];
      if (slot.ready.load(std::memory_order_acquire) != static_cast<uint32_t>(tail + 1)) break;
      if (!read(slot.task, slot.thread_id)) break;
    }
    tail_.store(tail, std::memory_order_release);
  }

  // A writer that loses its core between taking a slot and filling it holds back every later task.
  bool IsHeldBack() const {
    const uint64_t head = head_.load(std::memory_order_relaxed);
    for (uint64_t position = tail_.load(std::memory_order_relaxed); position + 1 < head; position++) {
      if (slots_[position % kSlots].ready.load(std::memory_order_relaxed) != static_cast<uint32_t>(position + 1))
        return true;
    }
    return false;
  }

  uint64_t TakeDropped() { return dropped_.exchange(0, std::memory_order_relaxed); }

 private:
  // 2 MB: a tenth of a second of the fastest tasks.
  static constexpr uint64_t kSlots = 1 << 15;

  struct alignas(64) Slot {
    FinishedTask task;
    uint32_t thread_id = 0;
    std::atomic<uint32_t> ready = 0;  // Its position plus one, once it is filled.
  };
  static_assert(sizeof(Slot) == 64);

  Slot slots_[kSlots] = {};
  alignas(64) std::atomic<uint64_t> head_ = 0;
  alignas(64) std::atomic<uint64_t> tail_ = 0;
  std::atomic<uint64_t> dropped_ = 0;
};

}  // namespace loopscope

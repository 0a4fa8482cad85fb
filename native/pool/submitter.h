// A traced loop's thread, as the pool's hooks see it. It decides which submits get their stack sampled.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "pool/task.h"
#include "probes.h"

namespace loopscope {

class Submitter {
 public:
  // Null on a thread that is not traced.
  static inline thread_local Submitter* current = nullptr;

  uint32_t thread_id = 0;
  Probes* probes = nullptr;

  // The collector calls it twenty times a second. That bounds each name at 20 stacks a second and
  // the thread at 100, after a burst.
  void Refill() { refills_.fetch_add(1, std::memory_order_relaxed); }

  // A new site number, or 0 to skip this task.
  uint32_t ChooseSite(TaskIdentity identity, uint64_t ticks) {
    const uint32_t refills = refills_.load(std::memory_order_relaxed);
    Budget& name = by_name_[identity.Hash()];
    const uint32_t left = name.Left(refills, kNameBurst, 1);
    // Ever more reluctant as the budget runs out, or the first submit of each batch would get it all.
    const uint64_t dice = ticks * 0x9e3779b97f4a7c15 >> 60;
    if (!probes || left <= dice || overall_.Left(refills, kOverallBurst, 5) == 0) return 0;
    name.spent++;
    overall_.spent++;
    return next_site_.fetch_add(1, std::memory_order_relaxed);
  }

 private:
  static constexpr uint32_t kNameBurst = 32;
  static constexpr uint32_t kOverallBurst = 128;

  struct Budget {
    uint32_t spent = 0;
    uint32_t refills_seen = 0;

    uint32_t Left(uint32_t refills, uint32_t burst, uint32_t per_refill) {
      spent -= static_cast<uint32_t>(std::min<uint64_t>(spent, uint64_t{refills - refills_seen} * per_refill));
      refills_seen = refills;
      return burst - spent;
    }
  };

  static inline std::atomic<uint32_t> next_site_ = 1;
  std::atomic<uint32_t> refills_ = 0;
  Budget by_name_[64];
  Budget overall_;
};

}  // namespace loopscope

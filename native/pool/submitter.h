// A traced loop's thread, as the pool's hooks see it. It decides which submits get their stack sampled.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <iterator>

#include "pool/task.h"
#include "probes.h"

namespace loopscope {

class Submitter {
 public:
  // Null on a thread that is not traced.
  static inline thread_local Submitter* current = nullptr;

  uint32_t thread_id = 0;
  Probes* probes = nullptr;

  // The collector calls it up to twenty times a second. That bounds the thread at 100 stacks a second.
  void Refill() { refills_.fetch_add(1, std::memory_order_relaxed); }

  // A new site number, or 0 to skip this task. `outstanding` counts the pool's tasks, this one too.
  //
  // Each name has a budget for each order of depth. Everyday tasks use up only the budgets of
  // everyday depths, so whoever fills the pool beyond them is sampled even if it is rare.
  uint32_t ChooseSite(TaskIdentity identity, uint32_t outstanding, uint64_t ticks) {
    const uint32_t refills = refills_.load(std::memory_order_relaxed);
    Budget& own = budgets_[(identity.Hash() * 8 + std::bit_width(outstanding)) % std::size(budgets_)];
    const uint32_t left = own.Left(refills / 4, kOwnBurst, 1);
    // Ever more reluctant as the budget runs out, or the first submit of each batch would get it all.
    const uint64_t dice = ticks * 0x9e3779b97f4a7c15 >> 61;
    if (left <= dice || !probes) return 0;
    // Half of the overall budget is kept for what has not been seen lately.
    if (overall_.Left(refills, kOverallBurst, 5) <= (left > kOwnBurst / 2 ? 0 : kOverallBurst / 2)) return 0;
    own.spent++;
    overall_.spent++;
    return next_site_.fetch_add(1, std::memory_order_relaxed);
  }

 private:
  static constexpr uint32_t kOwnBurst = 12;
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
  Budget budgets_[512];
  Budget overall_;
};

}  // namespace loopscope

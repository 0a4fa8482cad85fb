// A traced loop's thread, as the pool's hooks see it. It decides which submits get their stack sampled.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <iterator>
#include <utility>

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

  // Node submits the later steps of fs.readFile and its like from callbacks, where the stack shows none
  // of the program. So the first task that a sampled task's callback submits is sampled too.
  void BeginCallback(const TaskStamps& task) { calling_back_ = {task.step < kMostSteps ? task.site : 0, task.step}; }
  void EndCallback() { calling_back_ = {}; }

  // Gives the task a site number if it is to be sampled. `outstanding` counts the pool's tasks, this one too.
  Site ChooseSite(TaskStamps& task, uint32_t outstanding) {
    const uint32_t refills = refills_.load(std::memory_order_relaxed);
    const uint32_t earlier = std::exchange(calling_back_.site, 0);
    const bool is_wanted = earlier ? OverallLeft(refills) > kReserve / 2 : Spend(task, outstanding, refills);
    if (!is_wanted || !probes) return {};
    overall_.spent++;
    task.step = earlier ? calling_back_.step + 1 : 0;
    task.site = next_site_.fetch_add(1, std::memory_order_relaxed);
    return {task.site, earlier};
  }

 private:
  static constexpr uint32_t kOwnBurst = 12;
  static constexpr uint32_t kOverallBurst = 128;
  static constexpr uint32_t kReserve = kOverallBurst / 2;
  static constexpr uint8_t kMostSteps = 3;

  uint32_t OverallLeft(uint32_t refills) { return overall_.Left(refills, kOverallBurst, 5); }

  // Each name has a budget for each order of depth. Everyday tasks use up only the budgets of
  // everyday depths, so whoever fills the pool beyond them is sampled even if it is rare.
  bool Spend(const TaskStamps& task, uint32_t outstanding, uint32_t refills) {
    Budget& own = budgets_[(task.identity.Hash() * 8 + std::bit_width(outstanding)) % std::size(budgets_)];
    const uint32_t left = own.Left(refills / 4, kOwnBurst, 1);
    // Ever more reluctant as the budget runs out, or the first submit of each batch would get it all.
    const uint64_t dice = task.submit_ticks * 0x9e3779b97f4a7c15 >> 61;
    if (left <= dice) return false;
    // The less a task has been seen lately, sampled or not, the deeper it may dig into the overall budget.
    const uint32_t seen = own.spent++;
    return OverallLeft(refills) > std::min(seen * kReserve / 4, kReserve);
  }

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
  struct {
    uint32_t site = 0;
    uint8_t step = 0;
  } calling_back_;
  Budget budgets_[512];
  Budget overall_;
};

}  // namespace loopscope

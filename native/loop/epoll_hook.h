// The redirection of libuv's epoll_pwait, which every traced loop of the process shares.
#pragma once

#include "platform/elf.h"

#ifdef LOOPSCOPE_HOOKS

#include <sys/epoll.h>
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <mutex>

namespace loopscope {

class EpollHook {
 public:
  using Function = int(int, epoll_event*, int, int, const sigset_t*);

  // Each call needs a Release(), even if it fails.
  bool Acquire(Function* hook) {
    const std::lock_guard lock(mutex_);
    users_++;
    const bool is_installed =
        hook_.Install<Function>(kName, hook, [](auto... arguments) { return epoll_pwait(arguments...); });
    leads_to_glibc_ = hook_.LeadsToGlibc(kName);
    return is_installed;
  }

  void Release() {
    const std::lock_guard lock(mutex_);
    if (--users_ == 0) hook_.Remove();
  }

  int Wait(int fd, epoll_event* events, int capacity, int timeout_ms, const sigset_t* mask) const {
    return hook_.next<Function>()(fd, events, capacity, timeout_ms, mask);
  }

  // A poll that cannot sleep needs neither the profiler's signal mask, which the kernel is slow to swap,
  // nor glibc's wrapper, which is there to let a sleeping thread be cancelled.
  int Peek(int fd, epoll_event* events, int capacity) const {
#ifdef __x86_64__
    if (leads_to_glibc_.load(std::memory_order_relaxed)) [[likely]] {
      long result = SYS_epoll_pwait;
      asm volatile("xor %%r10d, %%r10d; xor %%r8d, %%r8d; syscall"  // No timeout and no mask.
                   : "+a"(result)
                   : "D"(fd), "S"(events), "d"(capacity)
                   : "rcx", "r8", "r10", "r11", "cc", "memory");
      if (result >= 0) [[likely]]
        return static_cast<int>(result);
      errno = static_cast<int>(-result);
      return -1;
    }
#endif
    return Wait(fd, events, capacity, 0, nullptr);
  }

 private:
  static constexpr const char* kName = "epoll_pwait";

  std::atomic<bool> leads_to_glibc_ = false;
  ImportHook hook_;
  std::mutex mutex_;
  int users_ = 0;
};

}  // namespace loopscope

#endif

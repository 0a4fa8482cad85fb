// The few things that differ between operating systems and that libuv does not cover.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "probes.h"

namespace loopscope {

// The first kilobyte of a file such as those in /proc, or nothing.
std::string ReadSmallFile(const std::string& path);

// Starts a detached thread that takes none of the program's signals.
bool StartQuietThread(const char* name, std::function<void()> body);

// Takes a shared lock that lasts until the file is closed. `if_alone` runs first, under an
// exclusive lock, unless another process holds the shared one.
void JoinFileWriters(int fd, const std::function<void()>& if_alone);

// Lets any thread read the CPU use of the thread that made it, for as long as that one lives.
class ThreadClock {
 public:
  static ThreadClock OfThisThread();
  std::optional<CpuUsage> Read() const;
  // A tenth of the cost of Read().
  std::optional<uint64_t> RunningNs() const;
  // How many times the thread has called read() and its like. 0 where that is not known.
  uint64_t ReadCalls() const;

 private:
  [[maybe_unused]] int clock_ = 0;
  [[maybe_unused]] int thread_ = 0;
};

}  // namespace loopscope

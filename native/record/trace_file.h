// A trace file and the thread that writes it. No caller ever waits on the disk unless it asks to.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "record/chunk.h"

namespace loopscope {

struct FileOptions {
  std::string path;
  bool append = false;
  uint64_t max_bytes = 0;
  // A flight recorder keeps this much in memory, and writes it only on Save(). 0 if it is not one.
  uint64_t keep_ns = 0;
  uint64_t keep_bytes = 0;
};

class TraceFile {
 public:
  // The error that says the file has reached `max_bytes`. All others are libuv's, and negative.
  static constexpr int kOverBudget = 1;

  // Joins this process's writer of that file if there is one. Null, with `error` set, on failure.
  static std::shared_ptr<TraceFile> Open(const FileOptions& options, int& error);
  // Undoes one Open(). After the last, the file closes as soon as what is queued has been written.
  void Release();
  // For the end of the process.
  static void WaitForAll(std::chrono::milliseconds limit);

  void Add(Chunk chunk);
  void Save();
  // True once everything added, or saved, so far has been handed to the kernel.
  bool WaitUntilWritten(std::chrono::milliseconds limit);
  // The first failure, or 0.
  int error();
  uint64_t dropped_events();

  bool can_be_read_back() const { return is_regular_ && options_.keep_ns == 0; }
  uint64_t size_at_open() const { return size_at_open_; }

 private:
  TraceFile(FileOptions options, int fd) : options_(std::move(options)), fd_(fd) {}
  void WriteUntilReleased();
  int Write(Chunk& chunk);
  bool SaveWasRequested();

  const FileOptions options_;
  const int fd_;
  bool is_regular_ = false;
  uint64_t size_at_open_ = 0;
  std::pair<uint64_t, uint64_t> identity_;  // Device and inode.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Chunk> queue_;
  size_t queued_bytes_ = 0;
  size_t due_ = 0;  // How many chunks at the front of the queue are to be written.
  int users_ = 1;
  bool writing_ = false;
  bool closed_ = false;
  int error_ = 0;
  uint64_t dropped_events_ = 0;

  // The writing thread's own.
  std::string buffer_;
  std::set<uint32_t> streams_over_budget_;
  uint64_t last_request_ = 0;
};

}  // namespace loopscope

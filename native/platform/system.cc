#include "platform/system.h"

#include <uv.h>

#include <cstdlib>
#include <memory>

#ifndef _WIN32
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#endif
#ifdef __linux__
#include <sys/syscall.h>
#endif

namespace loopscope {

std::string ReadSmallFile([[maybe_unused]] const std::string& path) {
#ifdef __linux__
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  char text[1024];
  const ssize_t size = read(fd, text, sizeof text);
  close(fd);
  if (size > 0) return {text, static_cast<size_t>(size)};
#endif
  return {};
}

bool StartQuietThread(const char* name, std::function<void()> body) {
  struct Start {
    const char* name;
    std::function<void()> body;
  };
  const auto run = [](void* argument) {
    const std::unique_ptr<Start> start(static_cast<Start*>(argument));
#ifdef __linux__
    pthread_setname_np(pthread_self(), start->name);
#endif
    start->body();
  };
  auto* start = new Start{name, std::move(body)};
  uv_thread_t thread;
#ifdef _WIN32
  const bool started = uv_thread_create(&thread, run, start) == 0;
  if (started) CloseHandle(thread);
#else
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const bool started = uv_thread_create(&thread, run, start) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (started) pthread_detach(thread);
#endif
  if (!started) delete start;
  return started;
}

void JoinFileWriters([[maybe_unused]] int fd, const std::function<void()>& if_alone) {
#ifdef _WIN32
  if_alone();
#else
  if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) if_alone();
  // Another tracer holds the exclusive lock only while it empties the file. Wait for no one else.
  for (int attempt = 0; attempt < 100 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK; attempt++) {
    uv_sleep(1);
  }
#endif
}

#ifdef __linux__

ThreadClock ThreadClock::OfThisThread() {
  ThreadClock clock;
  pthread_getcpuclockid(pthread_self(), &clock.clock_);
  clock.thread_ = static_cast<int>(syscall(SYS_gettid));
  return clock;
}

std::optional<uint64_t> ThreadClock::RunningNs() const {
  timespec time;
  if (thread_ == 0 || clock_gettime(clock_, &time) != 0) return std::nullopt;
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

std::optional<CpuUsage> ThreadClock::Read() const {
  const auto running_ns = RunningNs();
  if (!running_ns) return std::nullopt;
  // The second field is the time spent waiting on a run queue.
  const std::string fields = ReadSmallFile("/proc/self/task/" + std::to_string(thread_) + "/schedstat");
  const size_t space = fields.find(' ');
  return CpuUsage{*running_ns, space == std::string::npos ? 0 : std::strtoull(&fields[space], nullptr, 10)};
}

uint64_t ThreadClock::ReadCalls() const {
  constexpr std::string_view kKey = "syscr:";
  const std::string fields = ReadSmallFile("/proc/self/task/" + std::to_string(thread_) + "/io");
  const size_t key = fields.find(kKey);
  return key == std::string::npos ? 0 : std::strtoull(&fields[key + kKey.size()], nullptr, 10);
}

#else

uint64_t ThreadClock::ReadCalls() const { return 0; }
ThreadClock ThreadClock::OfThisThread() { return {}; }
std::optional<uint64_t> ThreadClock::RunningNs() const { return std::nullopt; }
std::optional<CpuUsage> ThreadClock::Read() const { return std::nullopt; }

#endif

}  // namespace loopscope

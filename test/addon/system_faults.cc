// Preloaded into a test process, it makes rare behaviour of the C library certain.
#include <dlfcn.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#define OVERRIDE extern "C" [[gnu::visibility("default")]]
#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

namespace {

// Only the collector's thread writes these.
std::atomic<pthread_mutex_t*> taken_by_collector[64];
size_t taken_count = 0;

const auto real_lock = REAL(pthread_mutex_lock);

bool WasTakenByCollector(pthread_mutex_t* mutex) {
  return std::ranges::any_of(taken_by_collector, [&](const auto& taken) { return taken == mutex; });
}

bool IsCollector() {
  char name[16] = {};
  prctl(PR_GET_NAME, name);
  return std::strcmp(name, "loopscope") == 0;
}

}  // namespace

// A lookup of "slow.invalid" takes 300 ms and touches no network.
OVERRIDE int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** result) {
  const bool is_slow = name && std::strcmp(name, "slow.invalid") == 0;
  if (is_slow) usleep(300'000);
  return REAL(getaddrinfo)(is_slow ? "127.0.0.1" : name, service, hints, result);
}

// With COLLECTOR_HOLDS_LOCKS set, a mutex that the collector has ever taken is busy when it is destroyed.
OVERRIDE int pthread_mutex_lock(pthread_mutex_t* mutex) {
  static const bool is_on = getenv("COLLECTOR_HOLDS_LOCKS");
  if (is_on && IsCollector() && !WasTakenByCollector(mutex))
    taken_by_collector[taken_count++ % std::size(taken_by_collector)] = mutex;
  return (real_lock ? real_lock : REAL(pthread_mutex_lock))(mutex);
}

OVERRIDE int pthread_mutex_destroy(pthread_mutex_t* mutex) {
  return WasTakenByCollector(mutex) ? EBUSY : REAL(pthread_mutex_destroy)(mutex);
}

// With SHOW_POLLS set, each poll writes a dot to standard error.
OVERRIDE int epoll_pwait(int fd, epoll_event* events, int capacity, int timeout_ms, const sigset_t* mask) {
  static const bool is_on = getenv("SHOW_POLLS");
  static const auto real_wait = REAL(epoll_pwait);
  if (is_on && write(STDERR_FILENO, ".", 1) < 0) abort();
  return real_wait(fd, events, capacity, timeout_ms, mask);
}

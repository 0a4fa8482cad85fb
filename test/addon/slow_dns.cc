// Preloaded into a test process, it makes lookups of "slow.invalid" take 300 ms and touch no network.
#include <dlfcn.h>
#include <netdb.h>
#include <unistd.h>

#include <cstring>

extern "C" [[gnu::visibility("default")]] int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                                                          addrinfo** result) {
  static const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  const bool is_slow = name && std::strcmp(name, "slow.invalid") == 0;
  if (is_slow) usleep(300'000);
  return real(is_slow ? "127.0.0.1" : name, service, hints, result);
}

// Looks into the loaded ELF objects and redirects their imports. No code is ever patched.
#pragma once

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
#define LOOPSCOPE_HOOKS 1

#include <link.h>

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

namespace loopscope {

class LoadedObject {
 public:
  // Node itself, or a shared library.
  static const LoadedObject& Libuv();
  static const LoadedObject& Node();

  bool Contains(const void* address) const { return reinterpret_cast<uintptr_t>(address) - begin_ < size_; }
  template <typename Result, typename... Arguments>
  bool Contains(Result (*function)(Arguments...)) const {
    return Contains(reinterpret_cast<const void*>(function));
  }

  // The slots through which this object calls `name`.
  std::vector<void**> ImportSlots(const char* name) const;

  // File-local variables, from the symbol table on disk. They are those of the source file that
  // has a variable at `neighbour`. Each is null if it was not found, as in a stripped build.
  std::vector<const void*> FindStatics(const void* neighbour, const std::vector<const char*>& names) const;

 private:
  explicit LoadedObject(const void* inside);
  bool Store(void** slot, void* value) const;
  friend class ImportHook;

  uintptr_t base_ = 0;
  uintptr_t begin_ = 0;
  uintptr_t size_ = 0;
  uintptr_t read_only_begin_ = 0;  // The pages that the loader protects after relocation.
  uintptr_t read_only_end_ = 0;
  const ElfW(Dyn) * dynamic_ = nullptr;
  std::string path_;
};

// One redirected import of libuv's object. Installing and removing need the caller's lock.
class ImportHook {
 public:
  // `direct` calls the real function, for when the slot has not been bound yet.
  template <typename Function>
  bool Install(const char* name, Function* hook, Function* direct) {
    return Redirect(name, reinterpret_cast<void*>(hook), reinterpret_cast<void*>(direct));
  }
  // If another agent has hooked the slot since, ours stays in its chain and keeps passing calls on.
  void Remove();

  template <typename Function>
  Function* next() const {
    return reinterpret_cast<Function*>(next_.load(std::memory_order_relaxed));
  }
  // Whether next() is glibc's own function, and no other agent's or preloaded library's.
  bool LeadsToGlibc(const char* name) const;

 private:
  bool Redirect(const char* name, void* hook, void* direct);

  struct Slot {
    void** address;
    void* previous;
    bool hooked;
  };
  std::atomic<void*> next_ = nullptr;
  void* hook_ = nullptr;
  void* direct_ = nullptr;
  std::vector<Slot>* slots_ = nullptr;  // Never freed: threads run hooks while the process exits.
};

// The value of `symbol` in the first loaded addon that exports it.
const void* FirstAddonExport(const char* symbol);

}  // namespace loopscope

#endif

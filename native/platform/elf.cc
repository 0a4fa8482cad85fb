#include "platform/elf.h"

#ifdef LOOPSCOPE_HOOKS

#include <dlfcn.h>
#include <fcntl.h>
#include <node_api.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <span>
#include <string_view>

namespace loopscope {
namespace {

template <typename Visit>
void ForEachObject(Visit visit) {
  dl_iterate_phdr([](dl_phdr_info* info, size_t, void* data) { return (*static_cast<Visit*>(data))(*info) ? 1 : 0; },
                  &visit);
}

uintptr_t PageOf(uintptr_t address) { return address & ~static_cast<uintptr_t>(getpagesize() - 1); }

class MappedFile {
 public:
  explicit MappedFile(const std::string& path) {
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    struct stat status;
    void* mapping = fstat(fd, &status) == 0 ? mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    close(fd);
    if (mapping != MAP_FAILED) bytes_ = {static_cast<char*>(mapping), static_cast<size_t>(status.st_size)};
  }
  MappedFile(const MappedFile&) = delete;
  ~MappedFile() {
    if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  }

  // Empty if the file does not reach that far.
  template <typename Item>
  std::span<const Item> Array(size_t offset, size_t size) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset) return {};
    return {reinterpret_cast<const Item*>(bytes_.data() + offset), size / sizeof(Item)};
  }

 private:
  std::span<char> bytes_;
};

}  // namespace

const LoadedObject& LoadedObject::Libuv() {
  static const auto* object = new LoadedObject(uv_version_string());
  return *object;
}

const LoadedObject& LoadedObject::Node() {
  static const auto* object = new LoadedObject(reinterpret_cast<const void*>(&napi_create_async_work));
  return *object;
}

LoadedObject::LoadedObject(const void* inside) {
  ForEachObject([&](const dl_phdr_info& info) {
    const std::span segments(info.dlpi_phdr, info.dlpi_phnum);
    uintptr_t begin = UINTPTR_MAX, end = 0;
    for (const auto& segment : segments) {
      if (segment.p_type != PT_LOAD) continue;
      begin = std::min(begin, info.dlpi_addr + segment.p_vaddr);
      end = std::max(end, info.dlpi_addr + segment.p_vaddr + segment.p_memsz);
    }
    const auto address = reinterpret_cast<uintptr_t>(inside);
    if (address < begin || address >= end) return false;
    base_ = info.dlpi_addr;
    begin_ = begin;
    size_ = end - begin;
    path_ = info.dlpi_name && *info.dlpi_name ? info.dlpi_name : "/proc/self/exe";
    for (const auto& segment : segments) {
      const uintptr_t start = base_ + segment.p_vaddr;
      if (segment.p_type == PT_DYNAMIC) dynamic_ = reinterpret_cast<const ElfW(Dyn)*>(start);
      if (segment.p_type != PT_GNU_RELRO) continue;
      read_only_begin_ = PageOf(start);
      read_only_end_ = PageOf(start + segment.p_memsz);
    }
    return true;
  });
}

std::vector<void**> LoadedObject::ImportSlots(const char* name) const {
  std::vector<void**> slots;
  if (!dynamic_) return slots;
  uintptr_t values[DT_NUM] = {};
  for (const auto* entry = dynamic_; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag >= 0 && entry->d_tag < DT_NUM) values[entry->d_tag] = entry->d_un.d_val;
  }
  // glibc has relocated these addresses; musl has not.
  const auto address_of = [&](int tag) { return values[tag] < begin_ ? values[tag] + base_ : values[tag]; };
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(address_of(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(address_of(DT_STRTAB));
  if (!symbols || !names) return slots;
#ifdef __x86_64__
  constexpr uint32_t kCallSlot = R_X86_64_JUMP_SLOT, kDataSlot = R_X86_64_GLOB_DAT;
#else
  constexpr uint32_t kCallSlot = R_AARCH64_JUMP_SLOT, kDataSlot = R_AARCH64_GLOB_DAT;
#endif
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, std::pair{DT_RELA, DT_RELASZ}}) {
    const auto* first = reinterpret_cast<const ElfW(Rela)*>(address_of(table));
    if (!first) continue;
    for (const auto& relocation : std::span(first, values[size] / sizeof *first)) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      if (type != kCallSlot && type != kDataSlot) continue;
      if (std::strcmp(names + symbols[ELF64_R_SYM(relocation.r_info)].st_name, name) != 0) continue;
      slots.push_back(reinterpret_cast<void**>(base_ + relocation.r_offset));
    }
  }
  return slots;
}

bool LoadedObject::Store(void** slot, void* value) const {
  // Slots share pages, and one thread must not protect a page that another is about to write.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const uintptr_t page = PageOf(reinterpret_cast<uintptr_t>(slot));
  const bool read_only = page >= read_only_begin_ && page < read_only_end_;
  if (read_only && mprotect(reinterpret_cast<void*>(page), getpagesize(), PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(slot, value, __ATOMIC_SEQ_CST);
  if (read_only) mprotect(reinterpret_cast<void*>(page), getpagesize(), PROT_READ);
  return true;
}

std::vector<const void*> LoadedObject::FindStatics(const void* neighbour, const std::vector<const char*>& names) const {
  std::vector<const void*> found(names.size());
  const MappedFile file(path_);
  const auto header = file.Array<ElfW(Ehdr)>(0, sizeof(ElfW(Ehdr)));
  if (header.empty()) return found;
  const auto sections = file.Array<ElfW(Shdr)>(header[0].e_shoff, header[0].e_shnum * sizeof(ElfW(Shdr)));
  const auto table = std::ranges::find(sections, ElfW(Word){SHT_SYMTAB}, &ElfW(Shdr)::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return found;
  const auto symbols = file.Array<ElfW(Sym)>(table->sh_offset, table->sh_size);
  const auto strings = file.Array<char>(sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);

  // A source file's local symbols follow its STT_FILE entry.
  const auto starts_file = [](const ElfW(Sym) & symbol) { return ELF64_ST_TYPE(symbol.st_info) == STT_FILE; };
  auto symbol = std::ranges::find(symbols, reinterpret_cast<uintptr_t>(neighbour) - base_, &ElfW(Sym)::st_value);
  if (symbol == symbols.end()) return found;
  while (symbol != symbols.begin() && !starts_file(*(symbol - 1))) --symbol;
  for (; symbol != symbols.end() && !starts_file(*symbol); ++symbol) {
    const auto* address = reinterpret_cast<const void*>(base_ + symbol->st_value);
    if (symbol->st_name >= strings.size() || !Contains(address)) continue;
    for (size_t i = 0; i < names.size(); i++) {
      if (std::strncmp(&strings[symbol->st_name], names[i], strings.size() - symbol->st_name) == 0) found[i] = address;
    }
  }
  return found;
}

bool ImportHook::Redirect(const char* name, void* hook, void* direct) {
  const LoadedObject& object = LoadedObject::Libuv();
  if (!slots_) {
    slots_ = new std::vector<Slot>;
    for (void** address : object.ImportSlots(name)) slots_->push_back({address, nullptr, false});
  }
  hook_ = hook;
  direct_ = direct;
  for (Slot& slot : *slots_) {
    if (slot.hooked) continue;
    slot.previous = __atomic_load_n(slot.address, __ATOMIC_SEQ_CST);
    // An address in the object itself is a lazy-binding stub, and calling it would overwrite the slot.
    if (&slot == &slots_->front()) next_ = object.Contains(slot.previous) ? direct : slot.previous;
    slot.hooked = object.Store(slot.address, hook);
    if (!slot.hooked) return false;
  }
  return !slots_->empty();
}

bool ImportHook::LeadsToGlibc(const char* name) const {
  void* glibc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (!glibc) return false;
  const bool is_own = dlsym(glibc, name) == (next_ == direct_ ? dlsym(RTLD_DEFAULT, name) : next_.load());
  dlclose(glibc);
  return is_own;
}

void ImportHook::Remove() {
  if (!slots_) return;
  for (Slot& slot : *slots_) {
    if (!slot.hooked || __atomic_load_n(slot.address, __ATOMIC_SEQ_CST) != hook_) continue;
    slot.hooked = !LoadedObject::Libuv().Store(slot.address, slot.previous);
  }
}

const void* FirstAddonExport(const char* symbol) {
  std::vector<std::string> addons;
  ForEachObject([&](const dl_phdr_info& info) {
    if (info.dlpi_name && std::string_view(info.dlpi_name).ends_with(".node")) addons.emplace_back(info.dlpi_name);
    return false;
  });
  for (const std::string& path : addons) {
    void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) continue;
    const void* value = dlsym(handle, symbol);
    dlclose(handle);
    if (value) return value;
  }
  return nullptr;
}

}  // namespace loopscope

#endif

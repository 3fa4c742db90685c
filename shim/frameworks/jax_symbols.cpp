#include "shim/frameworks/jax_symbols.h"

#include <sys/stat.h>

namespace gpumem::shim {
namespace {

// It has 20 or so. Going by size first spares most of 90 MB of names from being read.
constexpr size_t kFewestSlots = 12;
constexpr size_t kMostSlots = 48;

// The file may have been replaced since it was loaded, so nothing in it is trusted.
class SymbolFile {
 public:
  explicit SymbolFile(const char* path) {
    const File file(path, O_RDONLY);
    struct stat status{};
    if (!file || fstat(file.descriptor(), &status) != 0) return;
    void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
    if (start == MAP_FAILED) return;
    bytes_ = {static_cast<char*>(start), static_cast<size_t>(status.st_size)};
    const auto header = part<ElfW(Ehdr)>(0, sizeof(ElfW(Ehdr)));
    if (header.empty()) return;
    const auto sections =
        part<ElfW(Shdr)>(header[0].e_shoff, header[0].e_shnum * sizeof(ElfW(Shdr)));
    const auto table = std::ranges::find(sections, SHT_SYMTAB, &ElfW(Shdr)::sh_type);
    if (table == sections.end() || table->sh_link >= sections.size()) return;
    symbols_ = part<ElfW(Sym)>(table->sh_offset, table->sh_size);
    names_ = part<char>(sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
  }
  SymbolFile(const SymbolFile&) = delete;
  SymbolFile& operator=(const SymbolFile&) = delete;
  ~SymbolFile() {
    if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  }

  std::span<const ElfW(Sym)> symbols() const { return symbols_; }

  bool is_named(const ElfW(Sym) & symbol, std::string_view name) const {
    return symbol.st_name + name.size() < names_.size() &&
           std::string_view(&names_[symbol.st_name], name.size()) == name &&
           names_[symbol.st_name + name.size()] == '\0';
  }

 private:
  template <class T>
  std::span<const T> part(uint64_t offset, uint64_t size) const {
    if (offset > bytes_.size() || size > bytes_.size() - offset || offset % alignof(T) != 0)
      return {};
    return {reinterpret_cast<const T*>(bytes_.data() + offset), size / sizeof(T)};
  }

  std::span<char> bytes_;
  std::span<const ElfW(Sym)> symbols_;
  std::span<const char> names_;
};

std::span<void*> find_virtual_table(const SymbolFile& file, const Object& plugin) {
  for (const ElfW(Sym) & symbol : file.symbols()) {
    const size_t count = symbol.st_size / sizeof(void*);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || count < kFewestSlots || count > kMostSlots ||
        !file.is_named(symbol, "_ZTVN3tsl12BFCAllocatorE"))
      continue;
    auto* slots = reinterpret_cast<void**>(plugin.base() + symbol.st_value);
    if (plugin.contains(slots) && plugin.contains(slots + count - 1)) return {slots, count};
  }
  return {};
}

}  // namespace

// A slot is known by the address in it, which shows too that the file is the one that was loaded.
std::optional<AllocatorSlots> find_allocator_slots(const Object& plugin) {
  const SymbolFile file(plugin.name());
  const std::span<void*> table = find_virtual_table(file, plugin);
  AllocatorSlots found{};
  const std::pair<void***, std::string_view> wanted[] = {
      {&found.allocate, "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE"},
      {&found.deallocate, "_ZN3tsl12BFCAllocator13DeallocateRawEPv"},
      {&found.allocated_size, "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv"},
      {&found.stats, "_ZN3tsl12BFCAllocator8GetStatsEv"}};
  for (const ElfW(Sym) & symbol : file.symbols()) {
    const auto slot =
        std::ranges::find(table, reinterpret_cast<void*>(plugin.base() + symbol.st_value));
    if (slot == table.end()) continue;
    for (const auto& [place, name] : wanted) {
      if (file.is_named(symbol, name)) *place = &*slot;
    }
  }
  const bool has_all = std::ranges::all_of(wanted, [](const auto& one) { return *one.first; });
  return has_all ? std::optional(found) : std::nullopt;
}

}  // namespace gpumem::shim

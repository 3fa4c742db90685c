#include "analyzer/symbols/symbol_index.h"

#include <algorithm>

namespace gpumem::symbols {

SymbolIndex::SymbolIndex(Dwfl_Module* module) {
  // Backwards, so that of equal aliases the first in the file sorts last, where a search begins.
  for (int number = dwfl_module_getsymtab(module) - 1; number > 0; --number) {
    GElf_Sym symbol{};
    GElf_Addr start = 0;
    const char* name =
        dwfl_module_getsym_info(module, number, &symbol, &start, nullptr, nullptr, nullptr);
    const int type = GELF_ST_TYPE(symbol.st_info);
    if (name == nullptr || *name == '\0' || symbol.st_size == 0 || symbol.st_shndx == SHN_UNDEF ||
        (type != STT_FUNC && type != STT_NOTYPE && type != STT_GNU_IFUNC))
      continue;
    const int binding = GELF_ST_BIND(symbol.st_info);
    const int rank = binding == STB_GLOBAL ? 2 : binding == STB_WEAK ? 1 : 0;
    symbols_.push_back({start, start + symbol.st_size, 0, rank, name});
  }
  std::ranges::stable_sort(symbols_, {},
                           [](const Symbol& one) { return std::pair(one.start, one.rank); });
  uint64_t reach = 0;
  for (Symbol& symbol : symbols_) symbol.reach = reach = std::max(reach, symbol.end);
}

const char* SymbolIndex::name_at(uint64_t address) const {
  auto next = std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  while (next != symbols_.begin() && std::prev(next)->reach > address) {
    --next;
    if (next->end > address) return next->name;
  }
  return nullptr;
}

}  // namespace gpumem::symbols

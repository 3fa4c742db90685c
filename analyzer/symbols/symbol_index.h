// A file's symbols by address. libdw searches them all for each address, and a framework's library
// has half a million.
#pragma once

#include <elfutils/libdwfl.h>

#include <vector>

namespace gpumem::symbols {

class SymbolIndex {
 public:
  explicit SymbolIndex(Dwfl_Module* module);

  // Null unless the address lies within a symbol: in stripped code the nearest is some other
  // function's.
  const char* name_at(uint64_t address) const;

 private:
  struct Symbol {
    uint64_t start;
    uint64_t end;
    uint64_t reach;  // the highest end of this and all before it
    int rank;
    const char* name;
  };
  std::vector<Symbol> symbols_;
};

}  // namespace gpumem::symbols

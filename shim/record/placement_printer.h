// Writes the placement log's lines as they happen, to standard error or a file.
#pragma once

#include <string_view>

#include "gpumem/base/flat_map.h"
#include "gpumem/format/placement.h"

namespace gpumem::shim {

class PlacementPrinter {
 public:
  // An empty `file` is standard error.
  void configure(const Text& file);

  // `kernel` is the mangled name of the entry's kernel. False if the line was not written.
  bool print(const format::Placement& entry, std::string_view kernel);

 private:
  std::string_view demangled(uint32_t number, std::string_view name);

  Text file_;
  Text owner_;
  bool warned_ = false;
  FlatMap<const char*> names_;
};

}  // namespace gpumem::shim

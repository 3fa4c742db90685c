// Who holds memory: a place in the code, in a scope.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/report/stack.h"

namespace gpumem::report {

// With no stack, bytes whose holder is not known.
struct Site {
  uint64_t bytes = 0;
  std::optional<uint64_t> count;
  std::optional<std::string> library;
  std::optional<std::string> scope;
  SharedStack stack;
};

// Largest first.
using Sites = std::vector<Site>;

inline uint64_t bytes_of(const Sites& sites) {
  uint64_t bytes = 0;
  for (const Site& site : sites) bytes += site.bytes;
  return bytes;
}

}  // namespace gpumem::report

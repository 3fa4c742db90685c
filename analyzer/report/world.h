// A job of which `--world-size` ran only some ranks.
#pragma once

#include <cstdint>
#include <vector>

namespace gpumem::report {

struct World {
  uint64_t size = 0;
  std::vector<uint64_t> ranks;   // those that ran
  bool chosen = false;           // by --rank
  std::vector<uint64_t> others;  // which did not run, and may need more
};

}  // namespace gpumem::report

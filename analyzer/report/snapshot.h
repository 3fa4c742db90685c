// How much of a device's history a PyTorch snapshot holds. docs/snapshots.md has what follows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gpumem::report {

struct SnapshotTrace {
  std::string trace;  // "whole", "partial" or "none"
  std::string sizes;  // "blocks", as PyTorch counts them, or "requested"
  uint64_t reserved_at_start = 0;
  uint64_t in_use_at_start = 0;
  // With requested sizes: the least that PyTorch's own count came to.
  std::optional<uint64_t> peak_of_blocks = {};
};

}  // namespace gpumem::report

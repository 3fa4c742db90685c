// Why nvidia-smi says more: one device, at the sampled moment when the run used most of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gpumem::report {

// used = tracked + pool_backing + remainder, where all are known.
struct Untracked {
  std::string device;
  std::optional<std::string> host;       // only with several hosts
  std::optional<uint64_t> used;          // by NVML, summed over the run's processes
  std::optional<uint64_t> tracked;       // their `current` at that moment
  std::optional<uint64_t> pool_backing;  // what the driver's pools held beyond that
  std::optional<uint64_t> remainder;     // contexts, code and rounding
  std::optional<uint64_t> processes;     // how many the figures cover
  uint64_t samples = 0;
  std::optional<std::string> why_unknown;  // if any figure is
};

}  // namespace gpumem::report

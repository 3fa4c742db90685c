// Samples NVML for the processes that record in a capture folder, and keeps the result there.
#pragma once

#include <string>

#include "analyzer/base/io.h"

namespace gpumem::launch {

struct Sampling {
  Path folder;
  std::string origin;
  std::string library;
};

// After export_run(): tells the shim, and marks the capture as one that is sampled.
Sampling prepare_sampling(const Path& folder, std::string_view origin, bool simulated);

// For a HelperProcess. It goes on until it is killed, and the capture is up to date all along.
// NVML is not loaded before a process uses CUDA.
void sample_nvml(const Sampling& sampling);

}  // namespace gpumem::launch

// The report's failures: the driver's, and those of a pool that did not ask it.
#pragma once

#include "analyzer/analysis/run.h"

namespace gpumem::analysis {

// In order of time.
std::vector<report::OutOfMemory> out_of_memory(const Run& run);

}  // namespace gpumem::analysis

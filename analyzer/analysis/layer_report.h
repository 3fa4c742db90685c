#pragma once

#include "analyzer/analysis/run.h"

namespace gpumem::analysis {

// Adds the layers, and each device's peak by type.
void add_layers(const Run& run, report::Report& report);

}  // namespace gpumem::analysis

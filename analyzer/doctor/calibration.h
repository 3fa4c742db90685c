// Measures a card, for a profile that --simulate takes.
#pragma once

#include "analyzer/doctor/probe_run.h"
#include "analyzer/document/tree_builder.h"

namespace gpumem::doctor {

struct Calibration {
  Json profile;
  std::vector<std::string> warnings;
};

// Of the first card that CUDA shows, or of a simulated one. Throws if there is none to measure.
Calibration calibrate(const Workspace& workspace, const std::optional<std::string>& simulate);

}  // namespace gpumem::doctor

// Finds gpumem's other parts from where the command lies, so that it can be moved anywhere.
#pragma once

#include <string>

#include "analyzer/base/io.h"

namespace gpumem::launch {

// Each throws if the part is missing.
Path shim_path();
Path simulator_folder();
// One of the programs that `gpumem doctor` runs.
Path probe_path(const std::string& name);

// Throws unless the simulator has such a GPU; only it knows its cards. A profile's file is read,
// and exported for the simulator.
void check_simulated_gpu(const std::string& gpu);
// As a report gives it.
std::string simulated_name(const std::string& gpu);

}  // namespace gpumem::launch

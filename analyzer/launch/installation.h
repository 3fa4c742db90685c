// Finds gpumem's other parts from where the command lies, so that it can be moved anywhere.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/base/io.h"

namespace gpumem::launch {

// Each throws if the part is missing.
Path shim_path();
Path simulator_folder();
// One of the programs that `gpumem doctor` runs.
Path probe_path(const std::string& name);
// For PYTHONPATH. Nothing in a wheel, whose package lies in its own environment.
std::optional<Path> python_package_folder();

// Throws unless the simulator has such a GPU; only it knows its cards. A profile's file is read,
// and exported for the simulator.
void check_simulated_gpu(const std::string& gpu);
std::vector<std::string> simulated_cards();
// As a report gives it.
std::string simulated_name(const std::string& gpu);

}  // namespace gpumem::launch

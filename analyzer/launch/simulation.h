// Sets this process's environment so that its children run on the simulator.
#pragma once

#include <optional>
#include <string>

namespace gpumem::launch {

// Call it before preload_shim(). Throws if there is no such GPU, or a part of gpumem is missing.
void preload_simulator(const std::string& gpu);

// Checks the value of --values, and tells the simulator's Python part.
void export_values(const std::optional<std::string>& typed, bool is_simulated);

// After the options for the shim.
void export_past_oom(bool goes_past, bool is_simulated);

}  // namespace gpumem::launch

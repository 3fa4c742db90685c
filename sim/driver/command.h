// Has the gpumem command, which GPUMEM_COMMAND names, do what would take a library that we may not
// load into the program.
#pragma once

#include <string>
#include <vector>

namespace sim {

// Nothing if it cannot be started. `input` is a descriptor for it to read, or -1.
std::string output_of_gpumem(std::vector<std::string> command, int input = -1);

}  // namespace sim

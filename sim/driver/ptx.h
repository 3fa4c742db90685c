// The little that the simulator reads from a module's image.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "sim/driver/parameters.h"

namespace sim {

// The text of `image` if it is PTX; empty for a cubin or a fat binary.
std::string_view ptx_text(const void* image);

// The architecture that `ptx` was compiled for, such as 75; 0 if it does not say.
int target_of(std::string_view ptx);

// The size in bytes of each .global and .const variable that `ptx` declares.
std::map<std::string, size_t> variable_sizes(std::string_view ptx);

std::map<std::string, std::vector<Parameter>> kernel_parameters(std::string_view ptx);

// The stand-in runtime's PTX names in a comment the program's fat binary that it stands for.
const void* fat_binary_named_in(std::string_view ptx);

}  // namespace sim

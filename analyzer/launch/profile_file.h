// A file that describes a card for --simulate. docs/calibrate.md has its keys.
#pragma once

#include <string>

#include "analyzer/base/io.h"

namespace gpumem::launch {

inline constexpr const char* kProfileSchema = "gpumem.profile/";
inline constexpr const char* kProfileVariable = "GPUMEM_SIMULATE_PROFILE";

// The value for kProfileVariable, as sim/profiles/described.h lays it down. Throws an Error that
// names the line.
std::string read_profile(const Path& path);

}  // namespace gpumem::launch

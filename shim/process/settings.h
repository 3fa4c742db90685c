// Reads the settings from the environment.
#pragma once

#include "shim/record/settings.h"

namespace gpumem::shim {

// Read once, as early as possible, since the program may change its environment or its folder.
// If this process is a run's origin, that also exports the run to its children. Touches no file.
const Settings& settings();

}  // namespace gpumem::shim

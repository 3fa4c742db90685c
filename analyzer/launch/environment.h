// Sets this process's environment so that its children are profiled. The user's own entries stay.
#pragma once

#include <string>

#include "analyzer/base/io.h"
#include "gpumem/format/run_identity.h"

namespace gpumem::launch {

void set_variable(const char* name, const std::string& value);

// As the shim records it.
std::string host_name();

// Null inside another run, whose exports are not meant for us. Ask before export_run().
const char* users_variable(const char* name);

void export_run(const Path& folder, const format::RunIdentity& run);

// These throw if a part of gpumem is missing. The shim goes last, and so comes first in the list.
void preload_simulator(const std::string& gpu);
void preload_shim();

}  // namespace gpumem::launch

// The files that the user asks `gpumem run` for, beside the capture. They may lie in the capture
// folder, which need not exist yet.
#pragma once

#include <optional>

#include "analyzer/base/io.h"
#include "analyzer/launch/settings.h"

namespace gpumem::launch {

// Throws if the file cannot be written, or is part of a capture.
void check_output_file(const Path& file, const std::optional<Path>& folder);

// Throws if writing the file would destroy one of the others.
void check_is_none_of(const Option& file, const std::vector<Option>& others);

// Checks and exports the option or its variable, and touches nothing. Gives the file, if there is
// one for start_placement_log().
std::optional<Path> export_placement(const Option& target, const std::optional<Path>& folder,
                                     const Option& json);

// Empties the file, unless it has another rank's lines: if we `joined` that rank's capture, or it
// is still running.
void start_placement_log(const Path& file, bool joined);

}  // namespace gpumem::launch

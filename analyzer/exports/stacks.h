// The holders of one moment, in the formats of other tools.
#pragma once

#include "analyzer/exports/selection.h"

namespace gpumem::exports {

// A line for each stack, as flamegraph.pl and speedscope read.
std::string to_folded(const Selection& selection);

// profile.proto, in gzip.
std::string to_pprof(const Selection& selection);

}  // namespace gpumem::exports

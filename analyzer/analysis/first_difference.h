// The first request at which a simulated run and a real one of the same program differ.
#pragma once

#include "analyzer/replay/run.h"

namespace gpumem::analysis {

// A sentence on the first process of each run that allocated. What NVIDIA's libraries take for
// themselves is passed over, since it always differs.
std::string first_difference(const replay::Run& simulated, const replay::Run& real);

}  // namespace gpumem::analysis

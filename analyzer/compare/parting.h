// Where a simulated run and a real one part: what the simulator assumes, beside what the GPU did.
#pragma once

#include "analyzer/compare/diff.h"

namespace gpumem::compare {

// The card, and then the peak by who took it. What a run cannot tell is null.
std::vector<PartDiff> parts_of(const report::Report& before, const report::Device& old,
                               const report::Report& after, const report::Device& now);

}  // namespace gpumem::compare

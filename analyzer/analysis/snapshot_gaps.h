// What a report of PyTorch's snapshots cannot tell.
#pragma once

#include "analyzer/replay/run.h"

namespace gpumem::analysis {

// Says so in findings, and takes out the figures that only a capture has.
void add_snapshot_gaps(const replay::Run& run, report::Report& report);

}  // namespace gpumem::analysis

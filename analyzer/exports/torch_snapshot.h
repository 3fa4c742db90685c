// A run as the pickle that PyTorch's memory viewer reads. It is written as it is replayed.
#pragma once

#include "analyzer/replay/run.h"

namespace gpumem::exports {

// Gives what the reader must know of it, which the file has too. Throws if events were dropped.
std::vector<std::string> write_snapshot(const replay::Run& run, const report::Report& report,
                                        const Writer& write);

}  // namespace gpumem::exports

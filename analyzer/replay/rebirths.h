// Turns a digest of a process's blocks back into events.
#pragma once

#include <vector>

#include "analyzer/capture/summary.h"
#include "gpumem/format/block_digest.h"

namespace gpumem::replay {

// They take the process from nothing to those blocks, and never above that. Each block gets the
// place, the layer and the type that its real events gave it. They have no times.
std::vector<format::Event> rebirths(format::BlockDigest& digest, const capture::Summary& process);

}  // namespace gpumem::replay

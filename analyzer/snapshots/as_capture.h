// PyTorch's snapshots as a capture, so that the one replay and analysis serve them too.
#pragma once

#include "analyzer/capture/capture.h"

namespace gpumem::snapshots {

// Whether that is a file which is meant as one, by its first byte or its name. Throws for a file
// that is compressed.
bool is_snapshot_file(const Path& path);

// Each file is a process on a host of its own, since none says which cards it had.
capture::Capture open_snapshots(const std::vector<Path>& paths);

}  // namespace gpumem::snapshots

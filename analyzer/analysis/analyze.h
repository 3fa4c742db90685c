// From a capture to its report.
#pragma once

#include <vector>

#include "analyzer/capture/capture.h"
#include "analyzer/report/report.h"

namespace gpumem::replay {
class Run;
}

namespace gpumem::analysis {

report::Report analyze(const replay::Run& run);

// A `warmup` above 0 adds the holders of the peak after that many steps.
report::Report analyze(const capture::Capture& capture, uint64_t warmup = 0);

// Whether that RUN is a capture folder or a PyTorch snapshot, and so no saved report.
bool has_events(const Path& run);

// For output that needs the events; `what` names it in the error for a saved report.
capture::Capture load_capture(const std::vector<Path>& paths, std::string_view what,
                              std::optional<uint64_t> rank = std::nullopt);

// A run as the user names it: capture folders or snapshots, which are merged, or one saved report.
report::Report load_run(const std::vector<Path>& paths, uint64_t warmup = 0);

}  // namespace gpumem::analysis

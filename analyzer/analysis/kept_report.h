// The parts of the report that a thinned process gets from what it has kept (replay/kept.h).
#pragma once

#include "analyzer/replay/run.h"

namespace gpumem::analysis {

// Whether no other process took memory there. What others held at a moment is not kept.
bool is_alone_on_device(const replay::Run& run, replay::Part part);

// Of that process's pool alone. Nothing if it is not known.
std::optional<report::PoolShare> kept_share(const replay::Run& run, replay::Part part);

// Calls visit(trace, period) for the first and the last steps, and those around each peak and the
// last failure. Blocks born before `period` were live at its start. False if there are none.
bool read_kept_traces(const replay::Run& run, size_t process,
                      const std::function<void(const replay::Trace&, replay::Period)>& visit);

// Says what is missing from the report for want of events, and why.
void add_kept_findings(const replay::Run& run, report::Report& report);

}  // namespace gpumem::analysis

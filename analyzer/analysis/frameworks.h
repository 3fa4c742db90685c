// What the report has to say about frameworks' pools, and about results that a simulated run read.
#pragma once

#include "analyzer/analysis/run.h"

namespace gpumem::analysis {

// Whether the site's blocks are a framework's cache of pinned memory, which it never frees and
// which reports no blocks.
bool is_pinned_cache(const Run& run, size_t process, format::SiteId site);

// A pool that we cannot see into, and a refusal that `out_of_memory` cannot describe.
void add_pool_findings(const Run& run, report::Report& report);

// A caveat for each line that read a device's memory, if the run was simulated.
void add_read_backs(const Run& run, report::Report& report);

}  // namespace gpumem::analysis

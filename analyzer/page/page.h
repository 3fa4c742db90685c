// The HTML pages. Each is one file: the sources in web/, and its data as JSON.
#pragma once

#include "analyzer/analysis/run.h"
#include "analyzer/compare/diff.h"

namespace gpumem::page {

std::string report_page(const analysis::Run& run, const report::Report& report);

// A run that is a saved report is null, and has no timeline.
std::string diff_page(const compare::Diff& diff, const analysis::Run* before,
                      const analysis::Run* after);

}  // namespace gpumem::page

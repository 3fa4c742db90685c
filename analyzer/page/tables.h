// A page's sortable tables.
#pragma once

#include <set>

#include "analyzer/compare/diff.h"
#include "analyzer/document/json.h"

namespace gpumem::page {

// Those that have rows. The table of sites follows the moment, so the script makes that.
// `hidden` has devices that are left out of all but the table of processes.
Json tables_of(const report::Report& report, const std::set<size_t>& hidden);
Json tables_of(const compare::Diff& diff);

}  // namespace gpumem::page

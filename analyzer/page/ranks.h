// The page of a job with many ranks has their groups, and the charts of only a few cards.
#pragma once

#include <set>

#include "analyzer/document/json.h"
#include "analyzer/report/report.h"

namespace gpumem::page {

struct RankView {
  Json groups;              // null for a small job
  std::set<size_t> hidden;  // of the report's devices
};

RankView rank_view(const report::Report& report);

}  // namespace gpumem::page

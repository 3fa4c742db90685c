// Why one rank differs from the usual ones.
#pragma once

#include "analyzer/render/rank_groups.h"
#include "analyzer/render/table.h"

namespace gpumem::render {

struct Explanation {
  std::string sentence;
  Table sites;
};

// With no outlier, what holds the usual rank's memory.
Explanation explain_ranks(const report::Report& report, const RankGroups& ranks);

}  // namespace gpumem::render

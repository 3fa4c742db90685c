// A job of many ranks on one screen: the outlier and why it differs, then the groups.
#pragma once

#include "analyzer/render/rank_groups.h"
#include "analyzer/render/table.h"

namespace gpumem::render {

// The outlier's group, the usual one and the highest; the rest share a row.
Table group_table(const RankGroups& ranks);
std::string groups_title(const report::Report& report, const RankGroups& ranks);

// Each takes the place of all that follows a report's heading.
std::string ranks_text(const report::Report& report);
std::string ranks_markdown(const report::Report& report);

// For the end of `gpumem run`.
std::vector<std::string> rank_lines(const report::Report& report);

// The first few of a list that has an entry for each rank, and how many more there are.
std::vector<std::string> first_few(const std::vector<std::string>& sentences);

}  // namespace gpumem::render

// What is said of a job of which only some ranks ran.
#pragma once

#include <optional>
#include <string>

#include "analyzer/report/world.h"

namespace gpumem::render {

// "rank 0", "ranks 0 and 8"
std::string rank_words(const std::vector<uint64_t>& ranks);

// The value of --rank that adds the others to those that ran.
std::string wider_choice(const report::World& world);

// Nothing if every rank ran.
std::optional<std::string> world_caveat(const report::World& world);

// Nothing if the user chose the ranks, or nothing shows that they differ.
std::optional<std::string> why_too_few_ranks(const report::World& world);

}  // namespace gpumem::render

// A pool's share of the card and its fragmentation, in plain words.
#pragma once

#include "analyzer/report/pool.h"

namespace gpumem::render {

// "PyTorch's pool", or "the pool"
std::string pool_name(const report::PoolSet& source);

std::string share_section(const report::PoolSet& source, const report::PoolShare& share,
                          bool sees_outside = true);

std::string verdict_sentence(const report::PoolFailure& failure);
std::string pinned_table(const report::Fragmentation& pool);

}  // namespace gpumem::render

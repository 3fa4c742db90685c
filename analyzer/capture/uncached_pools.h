// ggml and Kokkos take memory from the driver when the program asks for it, and give it back at
// once. So what holds for driver allocations holds for their blocks.
#pragma once

#include "analyzer/capture/summary.h"

namespace gpumem::capture {

inline bool has_uncached_pool(const Summary& summary, format::Account device) {
  return std::ranges::any_of(format::kPoolsWithoutCache, [&](format::Pool pool) {
    return summary.pools_on(device).contains(pool);
  });
}

inline bool has_only_uncached_pools(const Summary& summary, format::Account device) {
  return !summary.has_frameworks_pool(device) &&
         !summary.pools_on(device).contains(format::Pool::custom);
}

}  // namespace gpumem::capture

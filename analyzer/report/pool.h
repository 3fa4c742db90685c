// How a pool's memory lay at one moment, in one process.
#pragma once

#include "analyzer/report/pool_set.h"
#include "analyzer/report/site.h"

namespace gpumem::report {

// A stretch of the pool's memory that cannot go back to the driver, for the blocks in it.
struct PinnedSegment {
  uint64_t size = 0;
  uint64_t free = 0;
  Sites holders;
};

struct Fragmentation {
  uint64_t reserved = 0;
  uint64_t in_use = 0;
  uint64_t largest_free = 0;
  std::vector<PinnedSegment> pinned;  // those with the most free bytes
};

struct PoolFailure : Fragmentation {
  uint64_t requested = 0;  // of the pool, which may have asked the driver for more or less
  uint64_t outside = 0;    // counted on the card, and not this pool's
  std::string verdict;     // "too_large", "fragmented", "outside_pool" or "pool_limit"
  // Only from a snapshot, which does not know the card: what the driver had left.
  std::optional<uint64_t> device_free = {};
};

// What the pool took from the driver, and what others did.
struct PoolShare {
  uint64_t reserved_peak = 0;
  uint64_t outside_peak = 0;
  Sites outside;  // at that peak
  std::optional<Fragmentation> fragmentation;
};

}  // namespace gpumem::report

// One device's history. A snapshot has its last moment and the trace that led there, so the first
// moment is found by going back. The trace has only what was requested, so the size of each block
// is worked out from the room that it was put in.
#pragma once

#include "analyzer/base/error.h"
#include "analyzer/snapshots/snapshot.h"

namespace gpumem::snapshots {

// Blocks come with `alloc` and go with `free_requested`, and each has its `block_size`. What goes
// has the stack and the size that it came with, so mapped ranges are cut where any of them ends.
struct Change : Entry {
  uint64_t freed_at = UINT64_MAX;  // of a block that comes
};

struct History {
  std::vector<Change> start;  // the segments, and then the blocks
  std::vector<Change> changes;
  uint64_t peak_of_blocks = 0;
  bool knows_blocks = true;     // not if the last moment shows that a size was worked out wrongly
  bool lacks_requests = false;  // a block counted until its free was completed
};

class Contradiction : public Error {
 public:
  using Error::Error;
};

// Throws a Contradiction if the trace cannot have led to the last moment, or if that is impossible.
History history_of(const Device& device, const Rounding& rounding);

}  // namespace gpumem::snapshots

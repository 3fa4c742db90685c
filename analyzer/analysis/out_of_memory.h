// The report's failures: the driver's, and those of a pool that did not ask it.
#pragma once

#include "analyzer/replay/run.h"

namespace gpumem::analysis {

// An entry of the report, and where in the capture it happened.
struct TimedFailure {
  report::OutOfMemory entry;
  replay::Part part;
  std::optional<uint64_t> event;  // the last before it, or its own; unless that was dropped
  uint64_t layout_event = 0;      // the last before the moment that `entry.pool` speaks of
};

// Whether it is still known who held the pool then.
bool has_holders(const replay::Run& run, size_t process, const capture::PoolFailure& refusal);

// By Unix time.
std::multimap<uint64_t, TimedFailure> timed_failures(const replay::Run& run);
std::vector<report::OutOfMemory> out_of_memory(const replay::Run& run);

}  // namespace gpumem::analysis

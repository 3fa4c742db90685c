// Says what to change and what it will save, what the large tensors are, and under --past-oom how
// large a card is needed. docs/architecture.md has the design.
#pragma once

#include "analyzer/replay/run.h"

namespace gpumem::advice {

// The report has all else by now.
void add_advice(const replay::Run& run, report::Report& report);

// A device's memory over time as it would be: Unix nanoseconds, and bytes.
using Curve = std::vector<std::pair<uint64_t, uint64_t>>;

struct Curves {
  std::vector<Curve> by_item;  // of the report's advice
  Curve of_plan;
};

// For the items of that device, and empty for the rest.
Curves curves_of(const replay::Run& run, const report::Report& report, size_t device);

}  // namespace gpumem::advice

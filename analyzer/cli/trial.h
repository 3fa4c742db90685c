// One run of `gpumem fit`'s program, as `gpumem run` would do it, with its output put aside.
#pragma once

#include "analyzer/base/io.h"
#include "analyzer/cli/commands.h"
#include "analyzer/estimate/placeholder.h"
#include "analyzer/report/report.h"

namespace gpumem::cli {

struct Trial {
  Path capture;
  report::Report report;
  bool fits = false;
};

// Whether the placeholder stands for the number of ranks.
bool varies_world(const RunOptions& options);

// Leaves NAME-N and NAME-N.log in the folder. Throws if the program fails for another reason than
// running out of GPU memory, or gpumem cannot tell.
Trial try_value(RunOptions options, const estimate::Placeholder& placeholder, uint64_t value,
                const Path& folder);

}  // namespace gpumem::cli

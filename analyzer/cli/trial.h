// One run of `gpumem fit`'s program, as `gpumem run` would do it, with its output put aside.
#pragma once

#include "analyzer/base/io.h"
#include "analyzer/cli/commands.h"
#include "analyzer/report/report.h"

namespace gpumem::cli {

inline constexpr const char* kBatchMark = "{batch}";

struct Trial {
  Path capture;
  report::Report report;
  bool fits = false;
};

// Leaves batch-N and batch-N.log in the folder. Throws if the program fails for another reason than
// running out of GPU memory, or gpumem cannot tell.
Trial try_batch(RunOptions options, uint64_t batch, const Path& folder);

}  // namespace gpumem::cli

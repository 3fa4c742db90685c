// What a stack tells of the pool's blocks that it allocates.
#pragma once

#include "analyzer/capture/summary.h"

namespace gpumem::replay {

struct BlockSource {
  bool is_workspace = false;     // cuBLAS's
  bool gathers_weights = false;  // as FSDP and ZeRO do for each call
  const capture::CompiledModule* compiled = nullptr;
};

BlockSource block_source(const capture::Summary& process, const report::Stack& stack);

}  // namespace gpumem::replay

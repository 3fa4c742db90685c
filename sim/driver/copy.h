// Moving bytes. Every copy is a CUDA_MEMCPY3D and every memset a node's parameters, whichever call
// it came from. Both fail before writing anything if a range leaves its allocation.
#pragma once

#include "sim/driver/call.h"

namespace sim {

void copy(const CUDA_MEMCPY3D& request);
void copy(void* to, const void* from, size_t size);
void fill(const CUDA_MEMSET_NODE_PARAMS_v2& request);

}  // namespace sim

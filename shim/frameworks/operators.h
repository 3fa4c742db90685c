// Follows PyTorch's operators, to know the layer and the pass of each block, and for the placement
// log. None of these may be called under the lock, except where it says so.
#pragma once

#include "shim/process/process.h"

namespace gpumem::shim {

// The pool is about to look for a block. The first call starts the observing.
void note_request(Process& process, uint64_t size);
// It has found one, and does not tell the smallest requests beforehand.
void note_untold_request(Process& process, uint64_t block_size);

// It has found none.
void note_failed_request();

// A number for the stream that a block is being allocated on.
uint64_t stream_of_request(const Process& process, format::Account device);

struct BlockOrigin {
  uint64_t own_size;
  bool has_layer;
};
// Under the lock, just before that block is entered.
BlockOrigin describe_block(Process& process, uint64_t address, uint64_t size, uint64_t stream);

// Before a block is freed: it may have outlived its layer's call.
void note_returns(Process& process);

}  // namespace gpumem::shim

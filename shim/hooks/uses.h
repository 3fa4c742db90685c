// Under --advise, enters in the log which blocks a launch or a copy uses. Work within one of
// PyTorch's operators is left out, since the operator's own arguments tell more.
#pragma once

#include <span>

#include "shim/hooks/whereabouts.h"

namespace gpumem::shim {

inline bool is_advised(CUresult result) {
  const Process* process = existing_process();
  return result == CUDA_SUCCESS && process != nullptr && process->advises;
}

// Those of the words that are no block's address are passed over.
void note_uses(format::WorkKind kind, std::span<const uint64_t> words);
[[gnu::cold, gnu::noinline]] void note_launch_uses(CUfunction function, void** arguments,
                                                   void** extra);
// The host's bytes have gone to a device, and may hold other blocks' addresses.
void note_upload(const void* bytes, uint64_t size);

}  // namespace gpumem::shim

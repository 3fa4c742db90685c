// Enters work that was given to a stream in the placement log.
#pragma once

#include "shim/hooks/whereabouts.h"

namespace gpumem::shim {

// Whether the call ran, and the log is on.
inline bool is_placed(CUresult result, CUstream stream) {
  const Process* process = existing_process();
  // The acquire of `recording` pairs with its store, which follows the move to shared memory.
  return result == CUDA_SUCCESS && process != nullptr && process->recording &&
         process->recorder.logs_placement() && !is_capturing(stream);
}

inline void place(format::Placement entry, CUstream stream) {
  entry.stream = key_of(stream != nullptr ? stream : CU_STREAM_LEGACY);
  with_process([&](Process& process) { process.recorder.place(entry); });
}

}  // namespace gpumem::shim

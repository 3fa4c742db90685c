// What the hooks of CuPy, RMM, ggml and Kokkos have in common. Not under the lock.
#pragma once

#include <initializer_list>
#include <string_view>

#include "shim/process/caller.h"

namespace gpumem::shim {

// Null before the first CUDA call, when no block can be a device's.
inline Process* recording_process() {
  Process* process = existing_process();
  return process != nullptr && process->recording ? process : nullptr;
}

// A block that lies in no device's memory is left out. `name` is the library's for it.
void note_handed_out(format::Pool pool, uint64_t address, uint64_t size, std::string_view name = {},
                     Ask ask = Ask::caller);

// Before the real free: another thread may be given this address at once.
void note_given_back(format::Pool pool, uint64_t address);

void note_refusal(format::Pool pool, format::Account device, uint64_t size);

// The function that one of our exports hides. A process may have several copies of a library, each
// loaded locally, so it prefers the one that the library around a `hint` links.
void* find_hidden(const char* name, std::initializer_list<const void*> hints = {});

}  // namespace gpumem::shim

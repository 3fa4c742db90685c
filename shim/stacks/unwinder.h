// Takes the native stacks that the Walker refuses: with libunwind where that is safe, else with
// glibc's slower backtrace(). Not under the process's lock, since both ask the dynamic loader.
#pragma once

#include "shim/stacks/trace.h"

namespace gpumem::shim {

// At the first stack, since an unusual one may come where nothing can be loaded.
void load_unwinder();
bool is_unwinder_loaded();

void unwind(Trace& trace);

// libunwind never forgets what it learned of an address, so other code that comes to lie
// there would be unwound wrongly.
void retire_fast_unwinder();

}  // namespace gpumem::shim

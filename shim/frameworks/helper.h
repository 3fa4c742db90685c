// Names and the roles of tensors can be had only in Python, with the GIL, which a hook must not
// wait for. So helper.py is run as a pending call: on the main thread, between two instructions, as
// a signal's handler is. None of these may be called under the lock.
#pragma once

#include "shim/process/process.h"

namespace gpumem::shim {

// As in helper.py.
enum HelperTask : uint32_t {
  kNameModules = 1,
  kLabelGradients = 2,
  kLabelUpdaterState = 4,
  kNameCompiledLines = 8
};

// False if the interpreter lacks something.
bool prepare_helper();

void ask_helper(Process& process, HelperTask task);

// The calling thread is building a graph, and so will be the one to call backward().
void note_training_thread(Process& process);

// Only then does the helper run when a backward pass has ended.
bool is_trained_on_main_thread();

// Runs look() of kv_caches.py here and now, and gives its answer, or 0. A phase has to be known
// before its first block, and on any thread. So this does wait for the GIL, and may be called only
// around an operator, which has just let it go or is about to take it again.
uint32_t look_at_cache(uint32_t occasion, std::span<const char* const> calls);
// The same for ask() of variables.py.
uint32_t ask_about_variables(uint32_t question, std::span<const uint64_t> words);

// Whether Python's collector is at work on this thread. Known only under --advise.
bool is_collecting_cycles();

}  // namespace gpumem::shim

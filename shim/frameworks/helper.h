// Names and the roles of tensors can be had only in Python, with the GIL, which a hook must not
// wait for. So helper.py is run as a pending call: on the main thread, between two instructions, as
// a signal's handler is. None of these may be called under the lock.
#pragma once

#include "shim/process/process.h"

namespace gpumem::shim {

// As in helper.py.
enum HelperTask : uint32_t { kNameModules = 1, kLabelGradients = 2, kLabelUpdaterState = 4 };

// False if the interpreter lacks something.
bool prepare_helper();

void ask_helper(Process& process, HelperTask task);

// The calling thread is building a graph, and so will be the one to call backward().
void note_training_thread(Process& process);

// Only then does the helper run when a backward pass has ended.
bool is_trained_on_main_thread();

}  // namespace gpumem::shim

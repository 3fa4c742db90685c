// Finds from a thread's Python frames which of PyTorch's modules it is in. None of these may be
// called under the lock.
#pragma once

#include "shim/process/process.h"

namespace gpumem::shim {

// At an operator of that name. Gives how many of the calls were open already.
size_t follow_modules(ThreadWork& work, std::string_view name);
// The stack of the frames that it found.
format::StackId python_stack(Process& process, ThreadWork& work);

// Between operators.
void end_returned_calls(Process& process, ThreadWork& work);

}  // namespace gpumem::shim

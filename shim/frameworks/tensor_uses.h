// What the log says of PyTorch's tensors: the shapes of the large ones, and under --advise each
// operator with its arguments, and the variables that hold tensors. None of these may be called
// under the lock, except where it says so.
#pragma once

#include "shim/process/process.h"

namespace gpumem::shim {

// Under the lock, as a block is entered.
void note_new_tensor(Process& process, ThreadWork& work, uint64_t address, uint64_t size);
// Under the lock, just before a block is freed.
void note_tensor_free(Process& process);

// At the end of any operator, however deep.
void note_shapes(Process& process, ThreadWork& work, const TorchCall* call, bool is_outermost);

// Only under --advise.
void begin_tensor_work(Process& process, format::WorkPlace place, format::StackId stack,
                       std::string_view name, const TorchCall* call);
// `nodes` of the backward pass were made in it, from `first` on.
void end_tensor_work(Process& process, ThreadWork& work, std::string_view name,
                     TorchLibrary::Node first, uint64_t nodes);
// With no node, the last one has ended.
void note_node(Process& process, std::optional<TorchLibrary::Node> node);
// For when a phase begins that has no looks of its own.
void look_at_variables(ThreadWork& work);

}  // namespace gpumem::shim

// The few kernels of PyTorch's that do run, on small tensors: filling; joining bytes or 64-bit
// values; and adding, comparing, and the sum and largest of 64-bit integers. torch.distributed
// needs them to send Python objects, and a loop that waits for a count to be 0 needs them to end.
#pragma once

#include <string_view>

namespace sim {

enum class SmallKernel { none, fill, join, add, add_number, compare, equals_number, sum, max };

struct KernelKind {
  bool is_pytorchs = false;
  SmallKernel small = SmallKernel::none;
  size_t element_bytes = 0;
  size_t slots = 0;  // for inputs, in a join's table
};

// From the mangled name, which also spells out the kernel's parameters.
KernelKind kind_of_kernel(std::string_view name);

// False, with nothing written, if the kernel is none of these or its tensors are large or strided.
bool run_small_kernel(const KernelKind& kind, unsigned grid_height, void** arguments);

}  // namespace sim

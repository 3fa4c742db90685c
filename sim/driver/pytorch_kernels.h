// The few kernels of PyTorch's that do run, on tensors of a few elements: filling, and the largest,
// the sum and the comparison of 64-bit integers. torch.distributed sizes its buffers with them when
// it sends Python objects.
#pragma once

#include <string_view>

namespace sim {

enum class SmallKernel { none, fill, compare, sum, max };

struct KernelKind {
  bool is_pytorchs = false;
  SmallKernel small = SmallKernel::none;
  size_t element_bytes = 0;
};

// From the mangled name, which also spells out the kernel's parameters.
KernelKind kind_of_kernel(std::string_view name);

// False, with nothing written, if the kernel is none of these or its tensors are large or strided.
bool run_small_kernel(const KernelKind& kind, void** arguments);

}  // namespace sim

// Kernels' names, short enough to read and still different from each other.
#pragma once

#include <string>
#include <vector>

namespace gpumem::render {

// "vectorized_elementwise_kernel<GeluCUDAKernelImpl>" for each of a template's, and the others as
// they are.
std::vector<std::string> short_kernel_names(const std::vector<std::string>& names);

}  // namespace gpumem::render

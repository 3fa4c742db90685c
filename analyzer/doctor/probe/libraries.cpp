// What NVIDIA's libraries take for a handle, and ask for as workspaces.
#include <cuda.h>

#include <array>

#include "analyzer/doctor/probe/measuring.h"

namespace gpumem::doctor {
namespace {

constexpr int kHandles = 5;

Library cublas() { return {"cublasCreate_v2", {"libcublas.so.13", "libcublas.so.12"}}; }
Library cudnn() { return {"cudnnCreate", {"libcudnn.so.9"}}; }
Library cufft() { return {"cufftCreate", {"libcufft.so.12", "libcufft.so.11"}}; }
Library cusolver() { return {"cusolverDnCreate", {"libcusolver.so.12", "libcusolver.so.11"}}; }
Library cusparse() { return {"cusparseCreate", {"libcusparse.so.12"}}; }

// The first handle also pays for the library's code, so it is no sample.
Samples handle_sizes(const Library& library, const char* create, const char* destroy,
                     const std::function<uint64_t()>& taken,
                     const std::function<void(void*)>& use = {}) {
  std::array<void*, 1 + kHandles> handles{};
  Samples sizes;
  for (void*& handle : handles) {
    const uint64_t before = taken();
    library(create, &handle);
    if (use) use(handle);
    const uint64_t after = taken();
    if (after < before) throw std::runtime_error("another program freed memory meanwhile");
    if (&handle != handles.data()) sizes.push_back(after - before);
  }
  for (void* handle : handles) library(destroy, handle);
  return sizes;
}

// cuBLAS may put off its workspace until a product needs it.
Samples cublas_handles(const Library& driver, const std::function<uint64_t()>& taken) {
  constexpr int kOrder = 512;
  constexpr size_t kMatrix = sizeof(float) * kOrder * kOrder;
  const Library library = cublas();
  CUdeviceptr data = 0;
  driver("cuMemAlloc_v2", &data, 2 * kMatrix);
  const auto multiply = [&](void* handle) {
    const float one = 1;
    library("cublasSgemm_v2", handle, 0, 0, kOrder, kOrder, kOrder, &one, data, kOrder, data,
            kOrder, &one, data + kMatrix, kOrder);
  };
  Samples sizes = handle_sizes(library, "cublasCreate_v2", "cublasDestroy_v2", taken, multiply);
  driver("cuMemFree_v2", data);
  return sizes;
}

// Complex transforms in 32 bits: long, square, of mixed factors, of a prime length, and cubic.
Samples transform_workspaces() {
  constexpr int kComplexToComplex = 0x29;
  const Library library = cufft();
  Samples sizes;
  for (std::vector<int> lengths : std::vector<std::vector<int>>{
           {1 << 22}, {2048, 2048}, {1000, 1000}, {100'003}, {128, 128, 128}}) {
    int plan = 0;
    size_t size = 0;
    library("cufftCreate", &plan);
    library("cufftSetAutoAllocation", plan, 0);
    library("cufftMakePlanMany", plan, static_cast<int>(lengths.size()), lengths.data(), nullptr, 1,
            0, nullptr, 1, 0, kComplexToComplex, 4, &size);
    library("cufftDestroy", plan);
    sizes.push_back(size);
  }
  return sizes;
}

// Eigenvalues and singular values. The factorizations' workspaces are too small to matter.
Samples solver_workspaces() {
  const Library library = cusolver();
  void* handle = nullptr;
  library("cusolverDnCreate", &handle);
  Samples sizes;
  for (const int order : {1024, 2048, 4096}) {
    int elements = 0;
    library("cusolverDnSsyevd_bufferSize", handle, 1, 0, order, nullptr, order, nullptr, &elements);
    sizes.push_back(sizeof(float) * elements);
    library("cusolverDnSgesvd_bufferSize", handle, order, order, &elements);
    sizes.push_back(sizeof(float) * elements);
  }
  library("cusolverDnDestroy", handle);
  return sizes;
}

}  // namespace

void measure_libraries(const Library& driver, const std::function<uint64_t()>& taken) {
  tell_samples("cublas_handle", [&] { return cublas_handles(driver, taken); });
  tell_samples("cudnn_handle",
               [&] { return handle_sizes(cudnn(), "cudnnCreate", "cudnnDestroy", taken); });
  tell_samples("cusolver_handle", [&] {
    return handle_sizes(cusolver(), "cusolverDnCreate", "cusolverDnDestroy", taken);
  });
  tell_samples("cusparse_handle", [&] {
    return handle_sizes(cusparse(), "cusparseCreate", "cusparseDestroy", taken);
  });
  tell_samples("cufft_workspace", transform_workspaces);
  tell_samples("cusolver_workspace", solver_workspaces);
  tell_samples("cudnn_workspace", [] { return convolution_workspaces(cudnn()); });
}

}  // namespace gpumem::doctor

// solver WORKSPACE [LEAK]: a program whose memory the tests make regress. It needs no other file,
// so that they can edit it and build it again.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include <cstdlib>

#define ALLOCATE(address, size) \
  if (cuMemAlloc_v2(&(address), size) != CUDA_SUCCESS) std::abort()

constexpr size_t MiB = size_t{1} << 20;

namespace {

CUdeviceptr inputs = 0;
CUdeviceptr outputs = 0;
CUdeviceptr workspace = 0;
CUdeviceptr history = 0;

[[gnu::noinline]] void make_fields() {
  ALLOCATE(inputs, 1024 * MiB);
  ALLOCATE(outputs, 768 * MiB);  // at: outputs
}

[[gnu::noinline]] void make_workspace(size_t size) {
  ALLOCATE(workspace, size);  // at: workspace
}

[[gnu::noinline]] void keep_history(size_t size) {
  ALLOCATE(history, size);  // at: history
}

[[gnu::noinline]] void solve(size_t size) {
  make_workspace(size);
  cuMemFree_v2(workspace);
}

}  // namespace

int main(int count, char** arguments) {
  CUcontext context = nullptr;
  if (count < 2 || cuInit(0) != CUDA_SUCCESS) return 1;
  if (cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS) return 1;
  cuCtxSetCurrent(context);
  make_fields();
  solve(std::strtoull(arguments[1], nullptr, 10));
  if (count > 2) keep_history(std::strtoull(arguments[2], nullptr, 10));
  cuMemFree_v2(inputs);
  cuMemFree_v2(outputs);
}

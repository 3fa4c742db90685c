// Allocations whose place in the code the tests know: a comment that begins with "at:" names its
// line. It needs no other file, so that the tests can build it in their own ways too.
#include <dlfcn.h>

#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include <cstdlib>
#include <cstring>

#define ALLOCATE(address, size) \
  if (cuMemAlloc_v2(&(address), size) != CUDA_SUCCESS) std::abort()

constexpr size_t MiB = size_t{1} << 20;

namespace solver {

[[gnu::noinline]] void spike(size_t size) {
  CUdeviceptr block = 0;
  ALLOCATE(block, size);  // at: spike
  cuMemFree_v2(block);
}

[[gnu::always_inline]] inline CUdeviceptr make_grid(size_t size) {
  CUdeviceptr block = 0;
  ALLOCATE(block, size);  // at: make_grid
  return block;
}

template <class T>
struct Model {
  [[gnu::noinline]] void load() {
    weights = make_grid(3 * MiB);  // at: load
  }
  CUdeviceptr weights = 0;
};

}  // namespace solver

static CUcontext make_context(int device) {
  CUcontext context = nullptr;
  if (cuInit(0) != CUDA_SUCCESS) std::abort();
  if (cuDevicePrimaryCtxRetain(&context, device) != CUDA_SUCCESS) std::abort();  // at: context
  cuCtxSetCurrent(context);
  return context;
}

[[gnu::noinline]] static void descend(int depth) {
  CUdeviceptr block = 0;
  if (depth > 0) descend(depth - 1);
  if (depth == 0) ALLOCATE(block, 777);  // at: descend
  asm volatile("");
}

static void call_plugin(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_NOW);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) std::abort();
  reinterpret_cast<void (*)()>(function)();  // at: call_plugin
  if (dlclose(library) != 0 || dlopen(path, RTLD_NOW | RTLD_NOLOAD) != nullptr) std::abort();
}

int main(int count, char** arguments) {
  const auto is = [&](const char* name) {
    return count > 1 && std::strcmp(arguments[1], name) == 0;
  };
  make_context(0);  // at: main_context
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  if (is("stray") && rank != nullptr) make_context(1 + rank[0] - '0');
  solver::Model<float> model;
  model.load();                                // at: main_load
  if (is("spike")) solver::spike(4096 * MiB);  // at: main_spike
  if (is("deep")) descend(5000);
  for (int index = 2; is("plugins") && index + 1 < count; index += 2) {
    call_plugin(arguments[index], arguments[index + 1]);
  }
  if (is("teardown")) cuDevicePrimaryCtxReset_v2(0);
  if (!is("leak") && !is("teardown")) cuMemFree_v2(model.weights);
}

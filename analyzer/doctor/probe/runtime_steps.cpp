// The steps through the CUDA runtime. It has no calls for virtual memory.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdlib>

#include "analyzer/doctor/probe/steps.h"

namespace gpumem::doctor {
namespace {

void* find(void* runtime, const char* name) {
  void* address = dlsym(runtime, name);
  if (address == nullptr) throw Unsupported(std::string("the runtime has no ") + name);
  return address;
}

#define CALL(name, ...) reinterpret_cast<decltype(&(name))>(find(runtime, #name))(__VA_ARGS__)
#define ATTEMPT(name, ...) attempt(#name, CALL(name, __VA_ARGS__))
#define REQUIRE(name, ...) require(#name, CALL(name, __VA_ARGS__))

void* start_runtime() {
  const char* home = std::getenv("CUDA_HOME");
  const std::string toolkit = std::string(home != nullptr ? home : "/usr/local/cuda") + "/lib64/";
  std::string reason = "no libcudart can be loaded; to test one, put its folder in LD_LIBRARY_PATH";
  for (const std::string& folder : {std::string(), toolkit}) {
    for (const char* name : {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"}) {
      void* runtime = dlopen((folder + name).c_str(), RTLD_NOW);
      if (runtime == nullptr) continue;
      const cudaError_t result = CALL(cudaFree, nullptr);
      if (result != cudaErrorInsufficientDriver) {
        require("starting the runtime", result);
        return runtime;
      }
      reason = std::string(name) + " needs a newer driver";
    }
  }
  throw Unsupported(reason);
}

Release plain(void* runtime) {
  void* address = nullptr;
  REQUIRE(cudaMalloc, &address, kPlain.bytes);
  return [=] { REQUIRE(cudaFree, address); };
}

Release free_async(void* runtime, void* address) {
  return [=] {
    REQUIRE(cudaFreeAsync, address, nullptr);
    REQUIRE(cudaStreamSynchronize, nullptr);
  };
}

Release async(void* runtime) {
  void* address = nullptr;
  ATTEMPT(cudaMallocAsync, &address, kAsync.bytes, nullptr);
  return free_async(runtime, address);
}

Release from_pool(void* runtime) {
  cudaMemPool_t pool = nullptr;
  void* address = nullptr;
  ATTEMPT(cudaDeviceGetDefaultMemPool, &pool, 0);
  ATTEMPT(cudaMallocFromPoolAsync, &address, kPool.bytes, pool, nullptr);
  return free_async(runtime, address);
}

Release managed(void* runtime) {
  void* address = nullptr;
  ATTEMPT(cudaMallocManaged, &address, kManaged.bytes, cudaMemAttachGlobal);
  return [=] { REQUIRE(cudaFree, address); };
}

Release pinned(void* runtime) {
  void* address = nullptr;
  ATTEMPT(cudaHostAlloc, &address, kPinned.bytes, cudaHostAllocDefault);
  return [=] { REQUIRE(cudaFreeHost, address); };
}

Release launch(void* runtime) {
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  ATTEMPT(cudaLibraryLoadData, &library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0);
  ATTEMPT(cudaLibraryGetKernel, &kernel, library, "nothing");
  ATTEMPT(cudaLaunchKernel, kernel, dim3(), dim3(), nullptr, 0, nullptr);
  return [=] { REQUIRE(cudaStreamSynchronize, nullptr); };
}

}  // namespace

std::vector<Action> runtime_actions() {
  void* runtime = start_runtime();
  const auto action = [&](const Step& step, Release (*acquire)(void*)) {
    return Action{step, std::bind_front(acquire, runtime)};
  };
  return {action(kPlain, plain),     action(kAsync, async),   action(kPool, from_pool),
          action(kManaged, managed), action(kPinned, pinned), action(kLaunch, launch)};
}

}  // namespace gpumem::doctor

#include "sim/libraries/library.h"

#include <dlfcn.h>

#include <atomic>

#include "sim/private_calls.h"

namespace sim::libraries {

void fail(Outcome outcome) { throw outcome; }

void* driver_function(const char* symbol) {
  // Over any other driver, these libraries would pretend to have computed something.
  void* driver = gpumem_sim_note ? dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL) : nullptr;
  void* function = driver ? dlsym(driver, symbol) : nullptr;
  if (!function) fail(Outcome::cuda_failed);
  return function;
}

void check(CUresult result) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail(Outcome::out_of_memory);
  if (result != CUDA_SUCCESS) fail(Outcome::cuda_failed);
}

CUdevice use_device() {
  CUdevice device = 0;
  if (DRIVER(cuCtxGetDevice)(&device) == CUDA_SUCCESS) return device;
  CUcontext context = nullptr;
  check(DRIVER(cuInit)(0));
  check(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
  check(DRIVER(cuCtxSetCurrent)(context));
  return 0;
}

void launch(const char* function, CUstream stream) {
  static std::atomic<CUlibrary> kernels;
  use_device();
  if (!kernels) {
    CUlibrary loaded = nullptr;
    check(
        DRIVER(cuLibraryLoadData)(&loaded, "stand-ins", nullptr, nullptr, 0, nullptr, nullptr, 0));
    kernels = loaded;
  }
  CUkernel kernel = nullptr;
  check(DRIVER(cuLibraryGetKernel)(&kernel, kernels, function));
  check(DRIVER(cuLaunchKernel)(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 1, 1, 1, 0, stream,
                               nullptr, nullptr));
}

Outcome compute(const char* function, Handle* handle) {
  return attempt([&] { launch(function, deref(handle).stream); });
}

void add_caveat(const char* sentence) {
  if (gpumem_sim_note) gpumem_sim_note(Note::caveat, sentence);
}

Outcome unimplemented(const char* function) {
  if (gpumem_sim_note) gpumem_sim_note(Note::unimplemented, function);
  return Outcome::unsupported;
}

DeviceBuffer::DeviceBuffer(size_t size) { check(DRIVER(cuMemAlloc)(&address_, size)); }

DeviceBuffer::~DeviceBuffer() {
  attempt([&] { DRIVER(cuMemFree)(address_); });
}

}  // namespace sim::libraries

// The driver that the program loaded.
// Nothing here may be called under the process's lock: the dynamic loader has a lock of its own.
#pragma once

#include <atomic>

#include "shim/loader/hook_table.h"

// What we ask the driver on our own account.
// clang-format off
#define GPUMEM_QUERIES(X) \
  X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDeviceGetUuid) \
  X(cuDeviceGetUuid_v2) X(cuDevicePrimaryCtxGetState) X(cuDeviceTotalMem_v2) X(cuFuncGetName) \
  X(cuGetErrorName) X(cuGraphChildGraphNodeGetGraph) X(cuGraphGetEdges) X(cuGraphGetEdges_v2) \
  X(cuGraphGetNodes) X(cuGraphMemAllocNodeGetParams) X(cuGraphMemFreeNodeGetParams) \
  X(cuGraphNodeGetType) X(cuKernelGetName) X(cuMemGetAddressRange_v2) X(cuStreamGetCtx) \
  X(cuStreamIsCapturing) X(cuThreadExchangeStreamCaptureMode) X(cuArray3DGetDescriptor_v2) \
  X(cuDeviceGetDefaultMemPool) X(cuDeviceGetGraphMemAttribute) X(cuMemPoolGetAttribute) \
  X(cuPointerGetAttributes) X(cuDeviceGetAttribute) X(cuFuncGetParamInfo) X(cuKernelGetParamInfo)
// clang-format on

namespace gpumem::shim {

using DlsymFunction = void* (*)(void*, const char*);

// glibc's. Safe before any constructor has run.
DlsymFunction real_dlsym();

struct Driver {
  // Per hook: what the program would have reached without us, which may be another tool's
  // wrapper, and the driver's own. Null where there is none.
  std::atomic<void*> next[kHookCount];
  std::atomic<void*> own[kHookCount];
  std::atomic<bool> attached;

  // A query that the driver lacks answers "not supported".
#define GPUMEM_QUERY(name)                                                    \
  std::atomic<decltype(&::name)> name##_address;                              \
  template <class... Arguments>                                               \
  CUresult name(Arguments... arguments) const {                               \
    const auto query = name##_address.load(std::memory_order_relaxed);        \
    return query != nullptr ? query(arguments...) : CUDA_ERROR_NOT_SUPPORTED; \
  }
  GPUMEM_QUERIES(GPUMEM_QUERY)
#undef GPUMEM_QUERY
};

extern constinit Driver driver;

// Whether the program has loaded a driver; if so, `driver` has been filled in.
[[gnu::cold]] bool find_driver();

// For a hook that is called with no driver in sight. The caller had a stub of that name, which
// would have loaded the driver, and our export took its place.
[[gnu::cold]] bool load_driver();

inline bool attach_driver() {
  // Pairs with the release in find_driver().
  return driver.attached.load(std::memory_order_acquire) || find_driver();
}

}  // namespace gpumem::shim

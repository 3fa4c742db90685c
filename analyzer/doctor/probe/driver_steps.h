// The steps through the driver's API, by whichever route found its functions.
#pragma once

#include <cuda.h>

#include "analyzer/doctor/probe/steps.h"

// cuda.h turns each name into its current version's: cuMemAlloc into cuMemAlloc_v2.
// clang-format off
#define GPUMEM_PROBE_CALLS(X) \
  X(cuCtxSetCurrent) X(cuDeviceGetAttribute) X(cuDeviceGetDefaultMemPool) \
  X(cuDevicePrimaryCtxRetain) X(cuLaunchKernel) X(cuMemAddressFree) X(cuMemAddressReserve) \
  X(cuMemAlloc) X(cuMemAllocAsync) X(cuMemAllocFromPoolAsync) X(cuMemAllocManaged) \
  X(cuMemCreate) X(cuMemFree) X(cuMemFreeAsync) X(cuMemFreeHost) \
  X(cuMemGetAllocationGranularity) X(cuMemHostAlloc) X(cuMemMap) X(cuMemRelease) X(cuMemUnmap) \
  X(cuModuleGetFunction) X(cuModuleLoadData) X(cuStreamSynchronize)
// clang-format on

namespace gpumem::doctor {

// Null where the driver lacks a function.
struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define GPUMEM_MEMBER(name) decltype(&::name) name = nullptr;
  GPUMEM_MEMBER(cuInit)
  GPUMEM_PROBE_CALLS(GPUMEM_MEMBER)
#undef GPUMEM_MEMBER
};

std::vector<Action> driver_actions(const Driver& driver);

}  // namespace gpumem::doctor

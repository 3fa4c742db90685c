#include "analyzer/doctor/probe/driver_steps.h"

namespace gpumem::doctor {
namespace {

template <class Function>
Function present(const char* name, Function function) {
  if (function == nullptr) throw Unsupported(std::string("the driver has no ") + name);
  return function;
}

#define ATTEMPT(name, ...) attempt(#name, present(#name, driver.name)(__VA_ARGS__))
#define REQUIRE(name, ...) require(#name, present(#name, driver.name)(__VA_ARGS__))

void need(const Driver& driver, CUdevice_attribute feature) {
  int value = 0;
  if (present("cuDeviceGetAttribute", driver.cuDeviceGetAttribute)(&value, feature, 0) !=
          CUDA_SUCCESS ||
      value == 0) {
    throw Unsupported("the device does not support it");
  }
}

void synchronize(const Driver& driver) {
  if (driver.cuStreamSynchronize != nullptr) REQUIRE(cuStreamSynchronize, nullptr);
}

Release plain(const Driver& driver) {
  CUdeviceptr address = 0;
  REQUIRE(cuMemAlloc, &address, kPlain.bytes);
  return [=] { REQUIRE(cuMemFree, address); };
}

Release free_async(const Driver& driver, CUdeviceptr address) {
  return [=] {
    REQUIRE(cuMemFreeAsync, address, nullptr);
    synchronize(driver);
  };
}

Release async(const Driver& driver) {
  need(driver, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  CUdeviceptr address = 0;
  ATTEMPT(cuMemAllocAsync, &address, kAsync.bytes, nullptr);
  return free_async(driver, address);
}

Release from_pool(const Driver& driver) {
  need(driver, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  CUmemoryPool pool = nullptr;
  CUdeviceptr address = 0;
  ATTEMPT(cuDeviceGetDefaultMemPool, &pool, 0);
  ATTEMPT(cuMemAllocFromPoolAsync, &address, kPool.bytes, pool, nullptr);
  return free_async(driver, address);
}

Release mapped(const Driver& driver) {
  need(driver, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  size_t unit = 0;
  ATTEMPT(cuMemGetAllocationGranularity, &unit, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  if (unit == 0 || kVirtual.bytes % unit != 0)
    throw Unsupported("the device's pages are too large");

  CUdeviceptr address = 0;
  CUmemGenericAllocationHandle handle = 0;
  ATTEMPT(cuMemAddressReserve, &address, kVirtual.bytes, 0, 0, 0);
  ATTEMPT(cuMemCreate, &handle, kVirtual.bytes, &properties, 0);
  REQUIRE(cuMemMap, address, kVirtual.bytes, 0, handle, 0);
  // From here only the mapping keeps the memory, so the peak shows whether that was seen.
  REQUIRE(cuMemRelease, handle);
  return [=] {
    REQUIRE(cuMemUnmap, address, kVirtual.bytes);
    REQUIRE(cuMemAddressFree, address, kVirtual.bytes);
  };
}

Release managed(const Driver& driver) {
  CUdeviceptr address = 0;
  ATTEMPT(cuMemAllocManaged, &address, kManaged.bytes, CU_MEM_ATTACH_GLOBAL);
  return [=] { REQUIRE(cuMemFree, address); };
}

Release pinned(const Driver& driver) {
  void* address = nullptr;
  ATTEMPT(cuMemHostAlloc, &address, kPinned.bytes, 0);
  return [=] { REQUIRE(cuMemFreeHost, address); };
}

Release launch(const Driver& driver) {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  ATTEMPT(cuModuleLoadData, &module, kPtx);
  ATTEMPT(cuModuleGetFunction, &kernel, module, "nothing");
  ATTEMPT(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  return [=] { synchronize(driver); };
}

}  // namespace

std::vector<Action> driver_actions(const Driver& driver) {
  CUcontext context = nullptr;
  REQUIRE(cuInit, 0);
  REQUIRE(cuDevicePrimaryCtxRetain, &context, 0);
  REQUIRE(cuCtxSetCurrent, context);
  const auto action = [&](const Step& step, Release (*acquire)(const Driver&)) {
    return Action{step, std::bind_front(acquire, driver)};
  };
  return {action(kVirtual, mapped), action(kPlain, plain),     action(kAsync, async),
          action(kPool, from_pool), action(kManaged, managed), action(kPinned, pinned),
          action(kLaunch, launch)};
}

}  // namespace gpumem::doctor

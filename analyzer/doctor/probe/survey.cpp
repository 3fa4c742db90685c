// In a process of its own, because a broken driver can crash or hang whoever loads it.
#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <filesystem>

#include "analyzer/doctor/probe/steps.h"
#include "gpumem/base/libunwind.h"

namespace gpumem::doctor {
namespace {

// Tells the loader's complaint as "no-KEY".
void* load(const char* name, const std::string& key) {
  void* library = dlopen(name, RTLD_NOW);
  library != nullptr ? tell(key, name) : tell("no-" + key, dlerror());
  return library;
}

template <class... Arguments>
int call(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
}

void survey_driver(void* driver) {
  Dl_info place{};
  if (dladdr(dlsym(driver, "cuInit"), &place) != 0) tell("driver", place.dli_fname);
  if (dlsym(driver, "gpumem_sim_check") != nullptr) tell("simulated", "yes");
  int version = 0;
  if (call(driver, "cuDriverGetVersion", &version) == CUDA_SUCCESS) {
    tell("version", std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10));
  }
  int count = 0;
  int result = call(driver, "cuInit", 0U);
  if (result == CUDA_SUCCESS) result = call(driver, "cuDeviceGetCount", &count);
  if (result == CUDA_SUCCESS && count == 0) result = CUDA_ERROR_NO_DEVICE;
  if (result != CUDA_SUCCESS) return tell("no-gpus", std::to_string(result));

  std::array<char, 256> name{};
  if (call(driver, "cuDeviceGetName", name.data(), int{name.size() - 1}, 0) == CUDA_SUCCESS) {
    tell("gpu", name.data());
  }
  tell("gpus", std::to_string(count));
}

}  // namespace

void survey() {
  // The probe is installed beside the shim.
  const Text carried = carried_libunwind(std::filesystem::read_symlink("/proc/self/exe").native());
  load(std::filesystem::exists(carried.view()) ? carried.c_str() : kSystemLibunwind, "unwind");
  if (void* driver = load("libcuda.so.1", "driver")) survey_driver(driver);
  if (void* nvml = load("libnvidia-ml.so.1", "nvml")) {
    const int result = call(nvml, "nvmlInit_v2");
    if (result != 0) tell("no-nvml", "nvmlInit gave error " + std::to_string(result));
  }
  tell(kFinishedKey, kDone);
}

}  // namespace gpumem::doctor

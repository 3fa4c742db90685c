// The first card, and what a context takes of it.
#include <cuda.h>

#include <array>
#include <cstdlib>

#include "analyzer/doctor/probe/measuring.h"

namespace gpumem::doctor {
namespace {

int attribute(const Library& driver, CUdevice_attribute which) {
  int value = 0;
  driver("cuDeviceGetAttribute", &value, which, 0);
  return value;
}

void describe_card(const Library& driver, int count) {
  std::array<char, 96> name{};
  driver("cuDeviceGetName", name.data(), int{name.size() - 1}, 0);
  tell("name", name.data());
  const auto text = [&](CUdevice_attribute which) {
    return std::to_string(attribute(driver, which));
  };
  tell("compute_capability", text(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) + "." +
                                 text(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  tell("multiprocessors", text(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  tell("threads_per_multiprocessor", text(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR));
  tell("shared_memory", text(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR));
  tell("l2_cache", text(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
  int version = 0;
  driver("cuDriverGetVersion", &version);
  tell("version", std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10));
  if (count < 2) return;
  int has_access = 0;
  driver("cuDeviceCanAccessPeer", &has_access, 0, 1);
  tell("peer_access", has_access != 0 ? "true" : "false");
}

void measure(const Library& driver) {
  int count = 0;
  if (const int status = driver.status_of("cuInit", 0U); status != CUDA_SUCCESS)
    throw Unsupported("cuInit gave error " + std::to_string(status));
  driver("cuDeviceGetCount", &count);
  describe_card(driver, count);

  CUcontext context = nullptr;
  require("making a context", driver.status_of("cuDevicePrimaryCtxRetain", &context, 0));
  driver("cuCtxSetCurrent", context);
  size_t capacity = 0;
  const auto taken = [&]() -> uint64_t {
    size_t available = 0;
    driver("cuCtxSynchronize");
    driver("cuMemGetInfo_v2", &available, &capacity);
    return capacity - available;
  };
  const uint64_t at_first = taken();
  tell("capacity", std::to_string(capacity));
  tell("context", std::to_string(at_first));
  // What a second context adds is free of whatever other programs hold.
  tell_samples("second_context", [&] {
    CUcontext second = nullptr;
    driver("cuCtxCreate_v2", &second, 0U, 0);
    const uint64_t with_both = taken();
    driver("cuCtxDestroy_v2", second);
    driver("cuCtxSetCurrent", context);
    if (with_both < at_first) throw std::runtime_error("another program freed memory meanwhile");
    return Samples{with_both - at_first};
  });
  measure_libraries(driver, taken);
}

}  // namespace

Library::Library(const char* telltale, std::initializer_list<const char*> files) {
  if (dlsym(RTLD_DEFAULT, telltale) != nullptr) return;
  const char* home = std::getenv("CUDA_HOME");
  const std::string toolkit = std::string(home != nullptr ? home : "/usr/local/cuda") + "/lib64/";
  for (const std::string& folder : {std::string(), toolkit}) {
    for (const char* file : files) {
      handle_ = dlopen((folder + file).c_str(), RTLD_NOW);
      if (handle_ != nullptr) return;
    }
  }
  throw Unsupported(std::string(*files.begin()) + " cannot be loaded");
}

void tell_samples(const std::string& key, const std::function<Samples()>& measure) {
  try {
    std::string text;
    for (const uint64_t sample : measure())
      text += (text.empty() ? "" : " ") + std::to_string(sample);
    tell(key, text);
  } catch (const std::exception& error) {
    tell("no-" + key, error.what());
  }
}

int measure_card() {
  return run_and_tell([] {
    const Library driver("gpumem_sim_check", {"libcuda.so.1"});
    void* loaded = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (loaded != nullptr && dlsym(loaded, "gpumem_sim_check") != nullptr) tell("simulated", "yes");
    measure(driver);
  });
}

}  // namespace gpumem::doctor

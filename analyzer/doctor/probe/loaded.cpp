// gpumem-probe dlsym|resolver|runtime|survey|measure: all that loads CUDA by itself.
#include <dlfcn.h>

#include <cstdio>
#include <string_view>

#include "analyzer/doctor/probe/driver_steps.h"
#include "analyzer/doctor/probe/measuring.h"

#define GPUMEM_TEXT(name) #name

namespace gpumem::doctor {
namespace {

// `find` gets each function's plain name, and the name under which the driver exports it.
std::vector<Action> actions_by(const std::function<void*(const char*, const char*)>& find) {
  Driver driver;
#define GPUMEM_FIND(name) \
  driver.name = reinterpret_cast<decltype(driver.name)>(find(#name, GPUMEM_TEXT(name)));
  GPUMEM_FIND(cuInit)
  GPUMEM_PROBE_CALLS(GPUMEM_FIND)
  return driver_actions(driver);
}

void* load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

std::vector<Action> dlsym_actions() {
  void* library = load_driver();
  return actions_by([&](const char*, const char* exported) { return dlsym(library, exported); });
}

std::vector<Action> resolver_actions() {
  void* library = load_driver();
  const auto newer =
      reinterpret_cast<decltype(&cuGetProcAddress_v2)>(dlsym(library, "cuGetProcAddress_v2"));
  const auto older = reinterpret_cast<CUresult (*)(const char*, void**, int, cuuint64_t)>(
      dlsym(library, "cuGetProcAddress"));
  if (newer == nullptr && older == nullptr) throw Unsupported("the driver has no cuGetProcAddress");
  return actions_by([&](const char* name, const char*) {
    // Each with the first CUDA version that has it.
    void* address = nullptr;
    const CUresult result = newer != nullptr ? newer(name, &address, 12000, 0, nullptr)
                                             : older(name, &address, 11030, 0);
    return result == CUDA_SUCCESS ? address : nullptr;
  });
}

}  // namespace
}  // namespace gpumem::doctor

int main(int count, char** arguments) {
  using namespace gpumem::doctor;
  const std::string_view mode = count == 2 ? arguments[1] : "";
  if (mode == "dlsym") return run_route(dlsym_actions);
  if (mode == "resolver") return run_route(resolver_actions);
  if (mode == "runtime") return run_route(runtime_actions);
  if (mode == "measure") return measure_card();
  if (mode == "survey") {
    survey();
    return 0;
  }
  std::fputs("gpumem-probe: this is a part of `gpumem doctor`; run that\n", stderr);
  return 2;
}

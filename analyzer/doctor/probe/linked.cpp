// gpumem-probe-linked: the route of a program that is linked to libcuda.so.1.
#include <dlfcn.h>

#include "analyzer/doctor/probe/driver_steps.h"

// Weak, so that it starts over a driver that lacks some. cuInit is not, and keeps the library
// needed.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define GPUMEM_WEAKEN(name) extern "C" decltype(name) name __attribute__((weak));
GPUMEM_PROBE_CALLS(GPUMEM_WEAKEN)

#define GPUMEM_TEXT(name) #name

int main() {
  using namespace gpumem::doctor;
  return run_route([] {
    // The shim exports a hook whether or not the driver has the function, so ask the driver.
    void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    Driver driver{.cuInit = &cuInit};
#define GPUMEM_BIND(name) \
  if (dlsym(library, GPUMEM_TEXT(name)) != nullptr) driver.name = &(name);
    GPUMEM_PROBE_CALLS(GPUMEM_BIND)
    return driver_actions(driver);
  });
}

// The kernels and variables that nvcc's generated code registers before main. Registering only
// takes notes; a binary is loaded into the driver when something in it is first used.
#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/fat_binary.h"
#include "sim/runtime/runtime.h"

namespace sim::runtime {
namespace {

struct Binary;

struct Kernel {
  Binary* binary;
  std::string name;
  const void* host_function;
  std::atomic<CUkernel> handle = nullptr;
};

struct Variable {
  Binary* binary;
  std::string name;
  size_t size;
  void** managed_pointer;  // through which host code reaches a __managed__ variable
};

struct Binary {
  const void* wrapper = nullptr;
  std::deque<Kernel> kernels;
  std::deque<Variable> variables;
  CUlibrary library = nullptr;
};

struct Registry {
  std::deque<Binary> binaries;
  std::unordered_map<const void*, Kernel*> kernels;  // by host function and by driver handle
  std::unordered_map<const void*, Variable*> variables;
};

// Registration runs under the loader's lock, so the lock that it takes is never held across a call
// into the driver, which may want the loader's.
std::mutex registry_mutex;
std::mutex loading_mutex;

Registry* registry_instance = nullptr;  // never destroyed, for the sake of exit handlers

template <class Action>
auto with_registry(Action action) {
  const std::lock_guard lock(registry_mutex);
  if (!registry_instance) registry_instance = new Registry;
  return action(*registry_instance);
}

template <class T>
T* look_up(std::unordered_map<const void*, T*> Registry::* table, const void* key) {
  return with_registry([&](Registry& registry) {
    const auto found = (registry.*table).find(key);
    return found == (registry.*table).end() ? nullptr : found->second;
  });
}

Binary& binary_at(void** handle) { return *reinterpret_cast<Binary*>(handle); }

// The newest architecture, up to the device's own, that a fat binary has code for. CUB and Thrust
// choose their tuning and scratch sizes by it.
unsigned best_architecture(const void* wrapper, unsigned capability) {
  unsigned best = 0;
  for (const CodeImage& image : images_of(fat_binary_bytes(wrapper))) {
    if (image.architecture <= capability) best = std::max(best, image.architecture);
  }
  return best ? best : capability;
}

// The simulated driver needs an image's target and the sizes of its variables at once. So that it
// need not unpack the fat binary for those, it is given PTX that declares them.
std::string declarations_of(const Binary& binary) {
  int major = 0;
  int minor = 0;
  driver::cuDeviceComputeCapability(&major, &minor, 0);
  const unsigned target = best_architecture(binary.wrapper, major * 10 + minor);
  std::string ptx = "// for gpumem's simulator, the fat binary at " +
                    std::to_string(reinterpret_cast<uintptr_t>(binary.wrapper)) +
                    "\n.version 8.0\n.target sm_" + std::to_string(target) + "\n";
  for (const Variable& variable : binary.variables) {
    ptx += ".global .b8 " + variable.name + "[" + std::to_string(variable.size) + "];\n";
  }
  return ptx;
}

CUlibrary load(Binary& binary) {
  initialize();
  const std::lock_guard lock(loading_mutex);
  if (binary.library) return binary.library;
  const std::string ptx = declarations_of(binary);
  driver::cuLibraryLoadData(&binary.library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  for (Variable& variable : binary.variables) {
    if (!variable.managed_pointer) continue;
    driver::cuLibraryGetManaged.convert(variable.managed_pointer, static_cast<size_t*>(nullptr),
                                        binary.library, variable.name.c_str());
    with_registry(
        [&](Registry& registry) { registry.variables[*variable.managed_pointer] = &variable; });
  }
  return binary.library;
}

void add_variable(void** handle, const void* symbol, const char* name, size_t size,
                  void** managed) {
  enter(false, [&] {
    with_registry([&](Registry& registry) {
      Binary& binary = binary_at(handle);
      registry.variables[symbol] =
          &binary.variables.emplace_back(Variable{&binary, name, size, managed});
    });
  });
}

}  // namespace

CUfunction kernel_for(const void* function) {
  Kernel* kernel = look_up(&Registry::kernels, function);
  if (!kernel) {
    // It may be a cudaKernel_t from a library that the program loaded itself.
    const char* name = nullptr;
    initialize();
    if (driver::cuKernelGetName.attempt(&name, as_driver<CUkernel>(function)) != CUDA_SUCCESS) {
      fail(cudaErrorInvalidDeviceFunction);
    }
    return as_driver<CUfunction>(function);
  }
  if (!kernel->handle) {
    CUkernel handle = nullptr;
    driver::cuLibraryGetKernel(&handle, load(*kernel->binary), kernel->name.c_str());
    with_registry([&](Registry& registry) { registry.kernels[handle] = kernel; });
    kernel->handle = handle;
  }
  return as_driver<CUfunction>(kernel->handle.load());
}

const void* host_function_of(CUfunction handle) {
  const Kernel* kernel = look_up(&Registry::kernels, handle);
  return kernel ? kernel->host_function : handle;
}

Symbol find_symbol(const void* symbol) {
  use_context();
  Variable* variable = look_up(&Registry::variables, symbol);
  if (!variable) fail(cudaErrorInvalidSymbol);
  CUlibrary library = load(*variable->binary);
  if (variable->managed_pointer) return {address_of(*variable->managed_pointer), variable->size};
  Symbol found{};
  driver::cuLibraryGetGlobal(&found.address, &found.size, library, variable->name.c_str());
  return found;
}

namespace api {

void cudaGetSymbolAddress(void** pointer, const void* symbol) {
  deref(pointer) = pointer_to(find_symbol(symbol).address);
}

void cudaGetSymbolSize(size_t* size, const void* symbol) { deref(size) = find_symbol(symbol).size; }

}  // namespace api
}  // namespace sim::runtime

using namespace sim::runtime;

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) noexcept {
  return reinterpret_cast<void**>(with_registry([&](Registry& registry) {
    Binary& binary = registry.binaries.emplace_back();
    binary.wrapper = wrapper;
    return &binary;
  }));
}

void __cudaRegisterFatBinaryEnd(void**) {}

// The notes stay, so that exit handlers which run later can still launch. They hold copies of the
// names, and a library loaded at the same address replaces them.
void __cudaUnregisterFatBinary(void**) {}

void __cudaRegisterFunction(void** handle, const char* host_function, char*, const char* name, int,
                            uint3*, uint3*, dim3*, dim3*, int*) {
  enter(false, [&] {
    with_registry([&](Registry& registry) {
      Kernel& kernel = binary_at(handle).kernels.emplace_back();
      kernel.binary = &binary_at(handle);
      kernel.name = name;
      kernel.host_function = host_function;
      registry.kernels[host_function] = &kernel;
    });
  });
}

void __cudaRegisterVar(void** handle, char* symbol, char*, const char* name, int, size_t size, int,
                       int) {
  add_variable(handle, symbol, name, size, nullptr);
}

void __cudaRegisterManagedVar(void** handle, void** pointer, char*, const char* name, int,
                              size_t size, int, int) {
  add_variable(handle, pointer, name, size, pointer);
}

// This lets device code refer to a host variable, and no device code runs.
void __cudaRegisterHostVar(void**, const char*, char*, size_t) {}

// Host code calls this before it first touches a __managed__ variable.
char __cudaInitModule(void** handle) {
  return static_cast<char>(enter(false, [&] {
                             use_context();
                             load(binary_at(handle));
                           }) == cudaSuccess);
}

}  // extern "C"

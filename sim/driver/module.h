// Modules and libraries. No code is ever run, so any image loads and holds a kernel of any name.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>

#include "sim/driver/context.h"
#include "sim/driver/parameters.h"

namespace sim {

using Dimensions = std::array<unsigned, 3>;

struct Module;

// A CUfunction, or a CUkernel if it belongs to a library.
struct Function : Object {
  Function(Module& module, std::string name) : module(module), name(std::move(name)) {}

  int attribute(CUfunction_attribute which, const Device& device) const;

  Module& module;
  std::string name;
  Function* kernel = nullptr;  // the CUkernel that this is one context's form of
  std::map<CUfunction_attribute, int> attributes;
  Dimensions legacy_block{1, 1, 1};  // for cuLaunch and cuLaunchGrid
  unsigned legacy_shared_bytes = 0;
};

// A CUmodule, or a CUlibrary.
struct Module : Object {
  ~Module() override;

  Function& function(const char* name);

  bool is_library = false;
  int target = 0;             // the architecture that it was compiled for, if known
  Module* library = nullptr;  // if this is one context's form of it
  std::map<const Context*, std::unique_ptr<Module>> forms;  // of a library
  std::map<std::string, std::unique_ptr<Function>, std::less<>> functions;
  Parameters parameters;
  std::map<std::string, size_t> variable_sizes;
  std::map<std::string, CUdeviceptr> variables;
};

// Takes a CUfunction or a CUkernel, as launches do.
inline Function& function_at(const void* handle) { return get<Function>(handle); }

// Fails unless the kernel could be launched like that.
void check_launch(const CUDA_KERNEL_NODE_PARAMS_v3& launch, const Context& context);

int blocks_per_multiprocessor(const Device& device, size_t threads, size_t shared_bytes);

}  // namespace sim

// What `gpumem calibrate` has the probe measure. Each key of plan.h's lines is one of a profile's,
// with its samples in bytes, or "no-" and that key with the reason why there are none.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "analyzer/doctor/probe/steps.h"

namespace gpumem::doctor {

using Samples = std::vector<uint64_t>;

// One of NVIDIA's, whose headers need not be installed. Numbers are passed as its manual types
// them.
class Library {
 public:
  // The first of `files` that loads, unless the process has `telltale` already. Throws Unsupported.
  Library(const char* telltale, std::initializer_list<const char*> files);

  template <class... Arguments>
  int status_of(const char* name, Arguments... arguments) const {
    void* function = dlsym(handle_, name);
    if (function == nullptr) throw Unsupported(std::string("the library has no ") + name);
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  template <class... Arguments>
  void operator()(const char* name, Arguments... arguments) const {
    if (const int status = status_of(name, arguments...); status != 0)
      throw std::runtime_error(std::string(name) + " gave error " + std::to_string(status));
  }

 private:
  void* handle_ = RTLD_DEFAULT;
};

// The library's own messages and failures do not stop the other measurements.
void tell_samples(const std::string& key, const std::function<Samples()>& measure);

// With a context current. `taken` is what the card has lost so far.
void measure_libraries(const Library& driver, const std::function<uint64_t()>& taken);
Samples convolution_workspaces(const Library& cudnn);

// Returns the exit status.
int measure_card();

}  // namespace gpumem::doctor

// NVIDIA's management library, loaded at run time. Any call may hang, so only a helper process
// uses this. Failures throw an Error that says why.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace gpumem::launch {

// Used bytes by PID; nothing for a process that is listed without a figure.
using Listing = std::map<int, std::optional<uint64_t>>;

class Nvml {
 public:
  explicit Nvml(const std::string& library);

  Listing processes_on(const std::string& uuid) const;

 private:
  void* library_;
};

}  // namespace gpumem::launch

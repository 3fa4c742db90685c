// A device as one running process sees it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gpumem/format/accounts.h"

namespace gpumem::live {

struct Device {
  format::Account ordinal = 0;  // the process's own
  std::string device;           // "GPU:" and that ordinal
  std::optional<std::string> uuid;
  std::optional<std::string> name;
  std::optional<uint64_t> capacity;
  std::optional<bool> memory_growth;
};

// The device that `typed` names. Throws an error that lists the devices of process `pid`.
Device find_device(const std::string& typed, const std::vector<Device>& devices, int pid);

}  // namespace gpumem::live

#include "analyzer/live/device.h"

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "gpumem/base/device_name.h"

namespace gpumem::live {

Device find_device(const std::string& typed, const std::vector<Device>& devices, int pid) {
  const DeviceName name = parse_device_name(typed);
  std::vector<std::string> names;
  for (const Device& device : devices) {
    const bool same =
        name.ordinal ? device.ordinal == *name.ordinal : device.uuid && name.is_uuid(*device.uuid);
    if (same) return device;
    names.push_back(device.device);
  }
  const std::string present = names.empty() ? "no GPU" : listed(names);
  if (name.is_cpu) throw Error("{} is not a GPU; process {} has {}", typed, pid, present);
  throw Error("no device {} in process {}; it has {}", typed, pid, present);
}

}  // namespace gpumem::live

// What one `gpumem run` learned from NVML. It covers all of the capture's processes on its host,
// so the records of several ranks are alternatives, and are never added up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gpumem::capture {

// One moment on one device, summed over the processes that were there.
struct NvmlSample {
  uint64_t processes = 0;
  uint64_t used = 0;
  uint64_t tracked = 0;
  std::optional<uint64_t> pool_backing;

  // Of two with the same use, the one with less tracked was taken during a call to the driver.
  bool outranks(const NvmlSample& other) const {
    return used != other.used ? used > other.used : tracked > other.tracked;
  }
};

struct NvmlDevice {
  std::string uuid;
  uint64_t samples = 0;
  std::optional<NvmlSample> highest;
  std::optional<std::string> failure;  // why NVML last gave no answer for it
};

struct NvmlRecord {
  std::string host;
  std::optional<std::string> failure;  // why NVML gives no answer at all
  std::vector<NvmlDevice> devices;
  bool damaged = false;  // the file could not be read, so all else is empty
};

}  // namespace gpumem::capture

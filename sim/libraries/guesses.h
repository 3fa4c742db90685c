// Memory whose size the card's profile gives. Each guess goes into the record with its range.
#pragma once

#include <cstdint>
#include <optional>

#include "sim/assumed.h"
#include "sim/libraries/library.h"

namespace sim::libraries {

SizeRange range_of(Assumed what);

// What a stand-in's rule gives, scaled by the profile. A `ceiling` is the most that the library's
// manual allows.
size_t guessed_bytes(Assumed what, size_t by_rule, size_t ceiling = SIZE_MAX);

// What one handle of a library takes for itself.
class HandleMemory {
 public:
  explicit HandleMemory(Assumed what);
  HandleMemory(const HandleMemory&) = delete;
  HandleMemory& operator=(const HandleMemory&) = delete;
  ~HandleMemory();

 private:
  Assumed what_;
  CUdevice device_ = 0;
  std::optional<DeviceBuffer> memory_;
};

}  // namespace sim::libraries

// Pairs NVML's figures for one device with the counters of the processes on it, and keeps the
// highest pairing that can be trusted. It does no input or output.
#pragma once

#include <map>

#include "analyzer/capture/nvml_record.h"
#include "analyzer/launch/nvml_client.h"
#include "analyzer/launch/settings.h"

namespace gpumem::launch {

// What one process has published of one device.
struct Holding {
  uint64_t current = 0;
  uint64_t peak = 0;
  uint64_t allocations = 0;
  uint64_t frees = 0;
  std::optional<uint64_t> pool_backing = 0;

  bool operator==(const Holding&) const = default;
};
using Holdings = std::map<int, Holding>;  // by PID

// Two listings a moment apart, between two readings of the counters.
struct Observation {
  Holdings before;
  Listing first;
  Listing second;
  Holdings after;
};

class DeviceSampler {
 public:
  // These say whether the record has changed in more than its count of samples.
  bool add(const Observation& seen, Seconds now);
  bool fail(const std::string& why);

  // Its `uuid` is left to the caller.
  const capture::NvmlDevice& record() const { return record_; }

 private:
  struct History {
    Holding last;
    Seconds unchanged_since{};
    uint64_t settled_frees = 0;
    uint64_t settled_remainder = 0;

    bool settle(const Holding& holding, uint64_t used, Seconds now);
  };

  capture::NvmlDevice record_;
  std::map<int, History> histories_;
  int unanswered_ = 0;  // observations in a row
};

}  // namespace gpumem::launch

// One reading of every process, for `top` and `metrics`. It waits only briefly for any process,
// and costs the same however large the captures are.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/live/device.h"

namespace gpumem::live {

// Nothing if the process was held up in the middle of an update.
using Reading = std::optional<format::Counters>;

struct DeviceReading : Device {
  Reading driver;
  Reading in_use;  // nothing too until a pool has reported a block
};

// The accounts from format::kManaged on.
inline constexpr std::array kOtherAccounts = {"managed", "pinned", "imported"};

struct ProcessReading {
  int pid = 0;
  std::optional<uint64_t> rank;
  std::vector<std::string> command;  // never empty
  bool unreliable = false;
  bool stopped = false;
  std::vector<DeviceReading> devices;
  std::array<Reading, kOtherAccounts.size()> others;
};

// One GPU, over the processes that see it. It has no peak: theirs came at different times.
struct Card {
  std::string uuid;
  std::optional<std::string> name;
  std::optional<uint64_t> capacity;
  std::optional<uint64_t> current = 0;  // nothing if one process's part is unknown
  uint64_t processes = 0;               // those that have asked it for memory
  bool unreliable = false;
};

struct Snapshot {
  std::vector<ProcessReading> processes;  // by PID
  std::vector<Card> cards;                // by UUID; a device without one is in no card
};

Snapshot take_snapshot();

// Whether there is anything to show: an unknown reading may be.
inline bool was_used(const Reading& reading) {
  return !reading || reading->allocations != 0 || reading->failures != 0;
}

}  // namespace gpumem::live

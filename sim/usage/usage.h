// How much of each card the simulated processes of a run take. Each driver publishes its own part
// for NVML, in a System V segment that is already marked for removal: the kernel drops it when its
// process ends or execs, so nothing is left behind and no descriptor is held.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "sim/profiles/profiles.h"

namespace sim {

// For the driver, under its lock. If there is no segment to be had, NVML does not see the process.
void begin_publishing(const Profile& profile);
void publish_usage(int card, uint64_t bytes);

struct Usage {
  pid_t pid;
  uint64_t bytes;
};

// The live processes, of this user and this GPUMEM_RUN_ID, that take any of the card. By PID.
std::vector<Usage> usage_of(const Profile& profile, int card);

}  // namespace sim

// GPUMEM_SIMULATE_PAST_OOM: a request that would finally fail succeeds.
#pragma once

#include "sim/driver/device.h"

namespace sim {

bool goes_past_oom();

// For a request that does not fit. A framework's pool answers a refusal by giving back its cache
// and asking again, so its first try is still refused, until the card's end has been passed.
bool is_first_try_of_a_pool(Device& device);

}  // namespace sim

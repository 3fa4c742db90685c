// Publishes how much the driver's own pools hold, which is part of why nvidia-smi says more. It
// asks only while `gpumem run` samples NVML, only once a pool is used, and never during a stream
// capture, which the query would break.
#pragma once

#include "shim/process/process.h"

namespace gpumem::shim {

constexpr uint64_t device_bit(format::Account account) {
  return format::is_device(account) ? uint64_t{1} << account : 0;
}

// `devices` has a bit for each.
void ask_pool_reserves(Process& process, uint64_t devices);

// After a call that may have made pools give memory back.
inline void refresh_pool_reserves(uint64_t devices = UINT64_MAX) {
  Process* process = existing_process();
  if (process == nullptr) return;
  devices &= process->pool_devices.load(std::memory_order_relaxed);
  if (devices != 0) ask_pool_reserves(*process, devices);
}

// After a call that took memory from those devices' pools.
inline void note_pool_use(uint64_t devices) {
  Process* process = existing_process();
  if (process != nullptr && process->settings->sampled) ask_pool_reserves(*process, devices);
}

// After any allocation: the driver empties its pools before it refuses one.
inline void note_pool_use(Place place) {
  if (place.kind == format::Kind::pool) return note_pool_use(device_bit(place.account));
  refresh_pool_reserves(device_bit(place.account));
}

// Before a capture begins, and after it has been counted in Process::captures.
void wait_for_pool_queries(Process& process);

}  // namespace gpumem::shim

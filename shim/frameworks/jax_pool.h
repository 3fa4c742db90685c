// Each block of JAX's pools. Three slots of the allocator's virtual table lead here; no code is
// changed. The class serves the host's memory and the collectives' too, which are left alone.
#pragma once

#include "shim/process/process.h"

namespace gpumem::shim {

// Before the plugin has made any allocator. It does nothing to a plugin that it does not know.
void hook_jax_allocator(const void* address_in_plugin);

// While one lives, it notes which allocator this thread asks for its counters. That is how the pool
// behind a device's memory_stats() is told from the others.
class JaxPoolFinder {
 public:
  JaxPoolFinder();
  JaxPoolFinder(const JaxPoolFinder&) = delete;
  JaxPoolFinder& operator=(const JaxPoolFinder&) = delete;
  ~JaxPoolFinder();

  // Enters that allocator's blocks from now on, if it has handed out none so far and its counters
  // lie where we read them. `limit` is as PJRT gave it.
  bool follow(Process& process, format::Account device, uint64_t limit) const;

 private:
  void* allocator_ = nullptr;
};

// Their client is gone.
void forget_jax_pools();

}  // namespace gpumem::shim

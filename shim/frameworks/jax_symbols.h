// JAX's pool is tsl::BFCAllocator. The plugin exports nothing of it, but its file has a full symbol
// table, which tells where the class's virtual table lies and which slot is which method.
#pragma once

#include <optional>

#include "shim/loader/loaded_object.h"

namespace gpumem::shim {

// In the loaded plugin's own virtual table.
struct AllocatorSlots {
  void** allocate;
  void** deallocate;
  void** allocated_size;
  void** stats;
};

// Nothing unless each method is there with the parameters that we know.
std::optional<AllocatorSlots> find_allocator_slots(const Object& plugin);

}  // namespace gpumem::shim

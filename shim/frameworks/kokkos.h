// Kokkos tells each allocation to a tool library, whose functions it asks dlsym for.
#pragma once

namespace gpumem::shim {

// `found` is the user's tool's function, or null. These give null to leave the answer as it is.
void* wrap_kokkos_allocation(void* found);
void* wrap_kokkos_free(void* found);

}  // namespace gpumem::shim

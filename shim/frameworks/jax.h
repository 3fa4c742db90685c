// JAX gets a copy of its plugin's table of functions, in which some lead here. Where the pool's
// blocks cannot be seen (jax_pool.h), its totals are read after each call that may change them.
#pragma once

namespace gpumem::shim {

// What dlsym is to answer for a plugin's GetPjrtApi.
void* wrap_pjrt_entry(void* entry);

// Takes a reading, if JAX tells only its totals. Not under the lock, nor from within one of JAX's
// calls.
void read_jax_totals();

}  // namespace gpumem::shim

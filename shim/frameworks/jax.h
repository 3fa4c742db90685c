// JAX's pool gives only its totals. They are read through PJRT, the C interface of JAX's plugin,
// after each call of it that may change them.
#pragma once

namespace gpumem::shim {

// What dlsym is to answer for a plugin's GetPjrtApi.
void* wrap_pjrt_entry(void* entry);

// Takes a reading, if JAX is in use. Not under the lock, nor from within one of JAX's calls.
void read_jax_totals();

}  // namespace gpumem::shim

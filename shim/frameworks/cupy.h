// CuPy's pool, which gpumem meets when Python looks up the entry point of cupy.cuda.memory.
#pragma once

namespace gpumem::shim {

// Null if `found` is another package's.
void* wrap_cupy_entry(void* found);

}  // namespace gpumem::shim

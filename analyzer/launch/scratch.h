// What keeps a simulated run away from real work: a folder of its own for compilers' caches, which
// would otherwise keep results tuned on meaningless timings.
#pragma once

namespace gpumem::launch {

// Makes the folder and points this process's children at it. It is removed when this process exits.
void export_scratch_folder();

}  // namespace gpumem::launch

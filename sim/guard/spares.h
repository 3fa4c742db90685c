// safetensors writes a temporary file and renames it with a system call of its own, which no
// library can intercept. So while such a file is open, each checkpoint beside it has a second name,
// the spare, from which it is put back.
#pragma once

#include "sim/guard/checkpoints.h"

namespace sim::guard {

// Whether this is how Rust's tempfile crate, which safetensors uses, opens a file.
bool may_be_renamed_unseen(Place place, int flags);

// For such a file, just opened. False, with errno set, if a checkpoint could not be given a spare.
bool make_spares(Place temporary, int descriptor);

// For any descriptor that is about to be closed.
void restore_spares(int descriptor);

}  // namespace sim::guard

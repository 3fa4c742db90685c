// Compresses the logs of a capture's processes that have ended. The shim cannot: it needs only
// glibc, and may be killed at any moment.
#pragma once

#include "analyzer/capture/capture.h"

namespace gpumem::capture {

struct Packed {
  uint64_t before = 0;  // bytes of those logs
  uint64_t after = 0;
};

// Each file is replaced in one step, so a reader may be at work meanwhile. A damaged one is left as
// it is, and so are those of a format that could not say that they are packed. Throws if a file
// cannot be written.
Packed pack(const Capture& capture);

}  // namespace gpumem::capture

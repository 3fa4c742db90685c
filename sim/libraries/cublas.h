#pragma once

#include "sim/libraries/library.h"

namespace sim::libraries {

// The boundary of an exported function: it gives cuBLAS's own number for how the call ended.
int cublas_status(Outcome outcome);
int cublas(auto body) { return cublas_status(attempt(body)); }

}  // namespace sim::libraries

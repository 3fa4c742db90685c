// CUPTI has nothing to trace here, and says so. NVIDIA's own would overflow the stack as it tried
// to describe its failure to get the driver's private tables.
#include "sim/libraries/library.h"

namespace sim::libraries {

int cupti_status(Outcome outcome) {
  constexpr int not_supported = 27;
  return outcome == Outcome::success ? 0 : not_supported;
}

extern "C" int cuptiGetResultString(int result, const char** text) {
  return cupti_status(
      attempt([&] { deref(text) = result == 0 ? "CUPTI_SUCCESS" : "CUPTI_ERROR_NOT_SUPPORTED"; }));
}

}  // namespace sim::libraries

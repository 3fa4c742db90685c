// Where the shim looks for libunwind, and so where `gpumem doctor` does.
#pragma once

#include <string_view>

#include "gpumem/base/text.h"

namespace gpumem {

// On AArch64, the releases that distributions have stop at a signed return address.
#if defined(__x86_64__)
inline constexpr bool kUsesLibunwind = true;
#else
inline constexpr bool kUsesLibunwind = false;
#endif

inline constexpr const char* kSystemLibunwind = "libunwind.so.8";

// The wheel and the tarball have their own, which comes first. `neighbour` is the absolute path of
// the shim, or of a file beside it.
inline Text carried_libunwind(std::string_view neighbour) {
  return Text::format("%.*s/libunwind-gpumem.so", static_cast<int>(neighbour.rfind('/')),
                      neighbour.data());
}

}  // namespace gpumem

// Where the shim looks for libunwind, and so where `gpumem doctor` does.
#pragma once

#include <string_view>

#include "gpumem/base/text.h"

namespace gpumem {

inline constexpr const char* kSystemLibunwind = "libunwind.so.8";

// The wheel and the tarball have their own, which comes first. `neighbour` is the absolute path of
// the shim, or of a file beside it.
inline Text carried_libunwind(std::string_view neighbour) {
  return Text::format("%.*s/libunwind-gpumem.so", static_cast<int>(neighbour.rfind('/')),
                      neighbour.data());
}

}  // namespace gpumem

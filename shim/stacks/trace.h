// A native stack, as it is taken.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gpumem::shim {

// Return addresses, innermost first. A deeper stack loses its outer end.
struct Trace {
  static constexpr int kDeepest = 128;
  void* frames[kDeepest];
  size_t size = 0;
  // The process's number for these addresses. Where the walker gives one, it leaves them out.
  std::optional<uint32_t> number;

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(frames), size * sizeof(void*)};
  }
};

}  // namespace gpumem::shim

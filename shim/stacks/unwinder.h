// Takes the calling thread's native stack: with libunwind where that is safe, else with glibc's
// slower backtrace(). Not under the process's lock, since both ask the dynamic loader.
#pragma once

#include <cstddef>
#include <string_view>

namespace gpumem::shim {

// Return addresses, innermost first. A deeper stack loses its outer end.
struct Trace {
  static constexpr int kDeepest = 128;
  void* frames[kDeepest];
  size_t size = 0;

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(frames), size * sizeof(void*)};
  }
};

// Once, when recording starts.
void load_unwinder();

void unwind(Trace& trace, bool may_use_cache);

// libunwind never forgets what it learned of an address, so other code that comes to lie
// there would be unwound wrongly.
void retire_fast_unwinder();

}  // namespace gpumem::shim

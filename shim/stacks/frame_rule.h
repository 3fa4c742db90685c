// How to get from one frame to its caller's, read from the module's .eh_frame. Only the rules
// that compilers give ordinary functions are understood.
#pragma once

#include <cstdint>

#include "shim/stacks/processor.h"

namespace gpumem::shim {

// The caller's stack pointer is `words` above a register. The other numbers say how many words
// under it something was saved.
struct FrameRule {
  enum class Kind : uint8_t { from_stack_pointer, from_frame_pointer, outermost, unknown };

  uint16_t words = 0;
  processor::SavedDepth frame_pointer_words = 0;  // 0 if it was not saved
  Kind kind = Kind::unknown;
#if defined(__x86_64__)
  static constexpr uint8_t return_address_words = 1;
#else
  processor::SavedDepth return_address_words = 1;
#endif
};

// Of the frame that this return address goes back to. It asks the loader.
FrameRule frame_rule(uintptr_t return_address);

}  // namespace gpumem::shim

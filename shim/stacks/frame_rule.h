// How to get from one x86-64 frame to its caller's, read from the module's .eh_frame. Only the
// rules that compilers give ordinary functions are understood.
#pragma once

#include <cstdint>

namespace gpumem::shim {

// The caller's stack pointer is `words` above a register, and the return address lies just under
// it.
struct FrameRule {
  enum class Kind : uint8_t { from_stack_pointer, from_frame_pointer, outermost, unknown };

  uint16_t words = 0;
  uint8_t frame_pointer_words = 0;  // how far under it the caller's lies, or 0 if it was not saved
  Kind kind = Kind::unknown;
};

// Of the frame that this return address goes back to. It asks the loader.
FrameRule frame_rule(uintptr_t return_address);

}  // namespace gpumem::shim

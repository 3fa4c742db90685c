// What the frames of x86-64 and of AArch64 differ in.
#pragma once

#include <cstdint>

namespace gpumem::shim::processor {

#if defined(__x86_64__)

// DWARF's numbers for the registers.
inline constexpr uint64_t kFramePointer = 6;
inline constexpr uint64_t kStackPointer = 7;
inline constexpr uint64_t kReturnAddress = 16;

// Holds how many words under the top of a frame a register is saved.
using SavedDepth = uint8_t;

inline uintptr_t without_signature(uintptr_t return_address) { return return_address; }

// The stack pointer with which this function was called, given the address of its frame.
#define GPUMEM_CALLERS_STACK(frame) ((frame) + 16)

#else

inline constexpr uint64_t kFramePointer = 29;
inline constexpr uint64_t kStackPointer = 31;
inline constexpr uint64_t kReturnAddress = 30;

// GCC saves them under all of a function's variables.
using SavedDepth = uint16_t;

// Pointer authentication signs a saved return address in its high bits. This is xpaclri, which
// leaves an unsigned one as it is, and does nothing on a processor that cannot sign.
inline uintptr_t without_signature(uintptr_t return_address) {
  asm("mov x30, %0; hint #7; mov %0, x30" : "+r"(return_address) : : "x30");
  return return_address;
}

// Clang's __builtin_dwarf_cfa gives the frame pointer here.
#if defined(__clang__)
#define GPUMEM_CALLERS_STACK(frame) reinterpret_cast<uintptr_t>(__builtin_sponentry())
#else
#define GPUMEM_CALLERS_STACK(frame) reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa())
#endif

#endif

}  // namespace gpumem::shim::processor

// Whom a block of JAX's pool is for: the line that called, and the compiled function whose result
// or temporaries it holds. A function that is a step of the program becomes a scope.
#pragma once

#include "shim/process/process.h"

namespace gpumem::shim {

// These take the place of PJRT's functions, in a process whose pools are followed.
void* compile_for_jax(Process& process, void* arguments);
void* execute_for_jax(Process& process, void* arguments);

// Before the plugin destroys one, since its address will be used again.
void forget_jax_executable(Process& process, const void* executable);
void forget_jax_buffer(Process& process, const void* buffer);

// Goes around PJRT's other functions. A callback may use them from within a compiled function, and
// their blocks are not that function's.
class OutsideJaxCall {
 public:
  OutsideJaxCall();
  OutsideJaxCall(const OutsideJaxCall&) = delete;
  OutsideJaxCall& operator=(const OutsideJaxCall&) = delete;
  ~OutsideJaxCall();

 private:
  void* call_;
};

// Of a request that this thread is about to make. Not under the lock.
Origin origin_of_jax_block(Process& process, format::Account device, uint64_t size,
                           uint64_t alignment);

}  // namespace gpumem::shim

// A thread's own copies of what it needs for a launch, so that a launch takes no lock, and its
// scopes. When the thread ends, the next new thread takes them over, with its launch counters.
#pragma once

#include "shim/loader/driver.h"
#include "shim/process/process.h"
#include "shim/stacks/walker.h"

namespace gpumem::shim {

struct ThreadState {
  Process* process = nullptr;
  ThreadState* next_idle = nullptr;

  // Good for one generation of the process's handles.
  uint64_t generation = UINT64_MAX;
  CUcontext context_handle = nullptr;
  Context context;
  FlatMap<format::Account> stream_devices;
  FlatMap<format::GuardedWord*> counters_by_function;
  FlatMap<uint32_t> kernels_by_function;

  FlatMap<format::GuardedWord*> counters_by_kernel;
  ScopeStack scopes;  // under the process's lock
  ThreadWork work;

  Walker walker;
  uint64_t closings_seen = 0;  // calls of dlclose that the walker knows of
};

extern constinit thread_local ThreadState* thread_state;

[[gnu::noinline]] ThreadState* adopt_thread_state();

// For scopes: it starts no recording. Null without memory.
[[gnu::always_inline]] inline ThreadState* quiet_thread() {
  ThreadState* thread = thread_state;
  return thread != nullptr && thread->process == existing_process() ? thread : adopt_thread_state();
}

[[gnu::cold, gnu::noinline]] ThreadState* refresh_thread_state();

// Null without memory.
inline ThreadState* this_thread() {
  ThreadState* thread = thread_state;
  // Relaxed: a program that reuses a handle has synchronised with the thread that destroyed it.
  const bool fresh =
      thread != nullptr && thread->process == existing_process() &&
      thread->generation == thread->process->generation.load(std::memory_order_relaxed);
  return fresh ? thread : refresh_thread_state();
}

}  // namespace gpumem::shim

// Counts a launch, with no lock and no system call once this thread has launched that kernel.
#pragma once

#include "shim/hooks/whereabouts.h"

namespace gpumem::shim {

// Stands for the kernel of a graph launch, which counts once however many kernels it holds.
inline constexpr CUfunction kGraphLaunch = nullptr;

constexpr uint64_t counter_key(uint64_t kernel, format::Account device) {
  return kernel * (kUnknownDevice + 1) + device;
}

// Null if the launch cannot be counted, which has then been recorded.
[[gnu::cold, gnu::noinline]] format::GuardedWord* learn_counter(ThreadState& thread,
                                                                CUfunction function,
                                                                format::Account device);

struct Shape {
  uint32_t grid[3];
  uint32_t block[3];
};

[[gnu::cold, gnu::noinline]] void place_launch(ThreadState& thread, CUfunction function,
                                               CUstream stream, format::Account device,
                                               const Shape& shape);

// `shape()` is asked only while the placement log is on.
inline void count_launch(CUfunction function, CUstream stream, auto shape) {
  ThreadState* thread = this_thread();
  if (thread == nullptr || is_capturing(stream)) return;
  const format::Account device = stream_device(*thread, stream);
  auto* known = thread->counters_by_function.find(counter_key(key_of(function), device));
  format::GuardedWord* counter =
      known != nullptr ? *known : learn_counter(*thread, function, device);
  if (counter != nullptr) counter->increment();
  if (thread->process->recorder.logs_placement()) [[unlikely]] {
    place_launch(*thread, function, stream, device, shape());
  }
}

}  // namespace gpumem::shim

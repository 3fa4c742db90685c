#include "shim/hooks/launch_count.h"

#include "shim/hooks/placing.h"

namespace gpumem::shim {
namespace {

// A launch takes a CUfunction or a CUkernel, and older drivers can name neither.
const char* ask_name(CUfunction function) {
  if (function == kGraphLaunch) return "(graph launch)";
  const RelaxedCaptureMode relaxed;
  const char* name = nullptr;
  if (driver.cuFuncGetName(&name, function) != CUDA_SUCCESS &&
      driver.cuKernelGetName(&name, reinterpret_cast<CUkernel>(function)) != CUDA_SUCCESS) {
    name = nullptr;
  }
  return name != nullptr ? name : "(unnamed kernel)";
}

std::optional<uint32_t> kernel_of(Process& process, CUfunction function) {
  std::optional<uint32_t> kernel;
  with_lock(process, [&](Process&) {
    if (const FunctionNote* note = process.handles.functions.find(key_of(function))) {
      kernel = process.recorder.kernel(process.handles.function_names[note->name]);
    }
  });
  if (kernel) return kernel;
  const char* name = ask_name(function);
  with_lock(process, [&](Process&) { kernel = process.recorder.kernel(name); });
  return kernel;
}

}  // namespace

format::GuardedWord* learn_counter(ThreadState& thread, CUfunction function,
                                   format::Account device) {
  const std::optional<uint32_t> kernel = kernel_of(*thread.process, function);
  format::GuardedWord* counter = nullptr;
  with_lock(*thread.process, [&](Process& process) {
    if (device == kUnknownDevice) {
      return process.recorder.problem("a kernel ran on a device that could not be identified");
    }
    if (!kernel) return process.recorder.lose(format::kLostMemory);
    // Each thread's counter of each kernel takes room too.
    const bool is_counted_apart =
        thread.counters_by_kernel.find(counter_key(*kernel, device)) != nullptr ||
        process.recorder.has_room_for_names();
    const uint32_t counted =
        is_counted_apart ? *kernel : process.recorder.kernel(kOtherKernels).value_or(*kernel);
    const auto [slot, added] = thread.counters_by_kernel.emplace(counter_key(counted, device));
    if (slot == nullptr) return process.recorder.lose(format::kLostMemory);
    if (added) *slot = process.recorder.launch_counter(counted, device);
    counter = *slot;
    thread.counters_by_function.set(counter_key(key_of(function), device), counter);
    thread.kernels_by_function.set(key_of(function), *kernel);
  });
  return counter;
}

void place_launch(ThreadState& thread, CUfunction function, CUstream stream, format::Account device,
                  const Shape& shape) {
  const uint32_t* kernel = thread.kernels_by_function.find(key_of(function));
  if (kernel == nullptr) return;
  format::Placement entry{
      function == kGraphLaunch ? format::Operation::graph : format::Operation::kernel, device,
      *kernel};
  std::ranges::copy(shape.grid, entry.grid);
  std::ranges::copy(shape.block, entry.block);
  place(entry, stream);
}

}  // namespace gpumem::shim

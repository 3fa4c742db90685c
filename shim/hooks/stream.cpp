// Streams: the device of each, and whether any is being captured.
#include "shim/hooks/counting.h"

namespace gpumem::shim {
namespace {

CUresult create_stream(auto real, CUstream* stream, auto... rest) {
  const CUresult result = real(stream, rest...);
  if (result != CUDA_SUCCESS) return result;
  const Context context = current_context();
  return on_success(result, [&](Process& process) {
    process.note(process.handles.streams, key_of(*stream), context);
  });
}

CUresult create_green_stream(auto real, CUstream* stream, CUgreenCtx green, auto... rest) {
  return on_success(real(stream, green, rest...), [&](Process& process) {
    if (const Context* context = process.handles.contexts.find(key_of(green))) {
      process.note(process.handles.streams, key_of(*stream), *context);
    }
  });
}

CUresult destroy_stream(auto real, CUstream stream) {
  // Before the real call: another thread may be given this handle at once.
  if (Process* process = existing_process()) {
    with_lock(*process, [&](Process&) {
      process->handles.streams.erase(key_of(stream));
      ++process->generation;
    });
  }
  return real(stream);
}

// The count may be too high, which only costs a query per call, but never too low.
CUresult begin_capture(auto real, CUstream stream, auto... rest) {
  Process* process = this_process();
  if (process == nullptr) return real(stream, rest...);
  ++process->captures;
  wait_for_pool_queries(*process);
  const CUresult result = real(stream, rest...);
  if (result != CUDA_SUCCESS) {
    --process->captures;
  } else if (!is_capturing(real.stream(stream))) {
    with_lock(*process, [](Process& locked) {
      locked.recorder.problem(
          "the driver does not say which streams are being captured, so "
          "captured work was counted as if it ran");
    });
  }
  return result;
}

// Some errors end the capture and some do not, so we look.
CUresult end_capture(auto real, CUstream stream, CUgraph* graph) {
  const bool was_capturing = is_capturing(real.stream(stream));
  const CUresult result = real(stream, graph);
  if (was_capturing && !is_capturing(real.stream(stream))) --existing_process()->captures;
  refresh_pool_reserves();
  return result;
}

}  // namespace
}  // namespace gpumem::shim

GPUMEM_STREAM_HOOKS(GPUMEM_DEFINE_HOOK)

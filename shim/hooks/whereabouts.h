// On which device, and in which context, a call takes effect. Not under the process's lock.
#pragma once

#include "shim/process/thread_state.h"

namespace gpumem::shim {

[[gnu::cold, gnu::noinline]] Context learn_context(ThreadState& thread, CUcontext handle);
[[gnu::cold, gnu::noinline]] format::Account learn_stream_device(ThreadState& thread,
                                                                 CUstream stream);

inline Context current_context(ThreadState& thread) {
  // Asked each time: cudart can switch contexts by routes that we do not see.
  CUcontext handle = nullptr;
  driver.cuCtxGetCurrent(&handle);
  return handle == thread.context_handle ? thread.context : learn_context(thread, handle);
}

inline Context current_context() {
  ThreadState* thread = this_thread();
  return thread != nullptr ? current_context(*thread) : Context{};
}

inline format::Account stream_device(ThreadState& thread, CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    return current_context(thread).device;
  }
  const format::Account* known = thread.stream_devices.find(key_of(stream));
  return known != nullptr ? *known : learn_stream_device(thread, stream);
}

inline format::Account stream_device(CUstream stream) {
  ThreadState* thread = this_thread();
  return thread != nullptr ? stream_device(*thread, stream) : kUnknownDevice;
}

// The account of memory that a pool, a graph node or cuMemCreate puts at `location`.
format::Account account_at(const CUmemLocation& location, CUmemAllocationType type);

inline bool may_be_capturing() {
  const Process* process = existing_process();
  return process != nullptr && process->captures.load(std::memory_order_relaxed) > 0;
}

// Work that is given to a capturing stream does nothing until its graph is launched.
inline bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return may_be_capturing() && driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// Goes around our optional queries, some of which would otherwise invalidate a capture that the
// program has in progress, even on another thread.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode()
      : changed_(may_be_capturing() &&
                 driver.cuThreadExchangeStreamCaptureMode(&mode_) == CUDA_SUCCESS) {}
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode() {
    if (changed_) driver.cuThreadExchangeStreamCaptureMode(&mode_);
  }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool changed_;
};

}  // namespace gpumem::shim

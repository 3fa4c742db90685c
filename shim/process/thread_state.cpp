#include "shim/process/thread_state.h"

#include "shim/base/guest.h"

namespace gpumem::shim {
namespace {

void retire(void* /*unused*/) {
  ThreadState* thread = std::exchange(thread_state, nullptr);
  if (thread == nullptr || thread->process != existing_process()) return;
  with_lock(*thread->process, [&](Process& process) {
    process.scopes.end_thread(thread->scopes);
    thread->generation = UINT64_MAX;
    thread->work = {};
    thread->next_idle = std::exchange(process.idle_threads, thread);
  });
}

void retire_at_thread_exit() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit pthread_key_t key = 0;
  static constinit bool has_key = false;
  pthread_once(&once, [] { has_key = pthread_key_create(&key, retire) == 0; });
  if (has_key) pthread_setspecific(key, &key);
}

ThreadState* adopt(Process& process) {
  ThreadState* thread = nullptr;
  with_lock(process, [&](Process&) {
    thread = process.idle_threads != nullptr ? process.idle_threads : create<ThreadState>();
    if (thread == nullptr) return process.recorder.lose(format::kLostMemory);
    process.idle_threads = thread->next_idle;
    thread->process = &process;
  });
  retire_at_thread_exit();
  return thread;
}

}  // namespace

constinit thread_local ThreadState* thread_state = nullptr;

ThreadState* adopt_thread_state() {
  Process* process = quiet_process();
  if (process == nullptr) return nullptr;
  if (thread_state == nullptr || thread_state->process != process) thread_state = adopt(*process);
  return thread_state;
}

ThreadState* refresh_thread_state() {
  const Process* process = this_process();
  if (process == nullptr) return nullptr;
  if (ThreadState* thread = quiet_thread()) {
    thread->scopes.uses_cuda.store(true, std::memory_order_relaxed);
    thread->generation = process->generation;
    thread->context_handle = nullptr;
    thread->context = {};
    thread->stream_devices.clear();
    thread->counters_by_function.clear();
    thread->kernels_by_function.clear();
  }
  return thread_state;
}

}  // namespace gpumem::shim

// All that the shim knows of this process. It comes into being at the first CUDA call or scope, and
// records nothing before the first CUDA call. A forked child begins without one.
#pragma once

#include <pthread.h>

#include <atomic>

#include "shim/layers/kv_cache.h"
#include "shim/layers/layer_table.h"
#include "shim/layers/operator_pause.h"
#include "shim/layers/phases.h"
#include "shim/ledger/ledger.h"
#include "shim/process/handles.h"
#include "shim/record/recorder.h"
#include "shim/record/use_log.h"
#include "shim/scopes/scopes.h"
#include "shim/stacks/stack_table.h"

namespace gpumem::shim {

struct ThreadState;

struct Process {
  // Read by launches without the lock.
  std::atomic<uint64_t> generation = 0;  // rises when a handle dies, and empties threads' caches
  std::atomic<int> captures = 0;         // stream captures that may be in progress
  std::atomic<size_t> graph_plans = 0;
  std::atomic<bool> devices_known = false;
  std::atomic<bool> recording = false;
  std::atomic<bool> advises = false;       // and is recording
  std::atomic<uint64_t> pool_devices = 0;  // a bit for each whose pools' reserve is kept up
  pid_t pid = 0;
  const Settings* settings = nullptr;

  // Held across our queries of pools, so that none is destroyed and no capture begins meanwhile.
  alignas(64) pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;

  // Under the lock.
  alignas(64) Recorder recorder;
  Ledger ledger{recorder};
  StackTable stacks{recorder};
  UseLog uses{recorder};
  Scopes scopes{recorder};
  Phases phases{scopes};
  LayerTable layers{recorder};
  KvCache kv_cache{recorder, ledger};
  OperatorPause operator_pause;
  Handles handles;
  uint64_t pytorch_bytes[format::kMaxDevices] = {};    // the sum of its blocks that we entered
  FlatMap<format::Account> pool_devices_by_allocator;  // TensorFlow's and RMM's
  ThreadState* idle_threads = nullptr;

  template <class Value>
  void note(FlatMap<Value>& map, uint64_t handle, Value value) {
    if (map.set(handle, value) == nullptr) recorder.lose(format::kLostMemory);
  }
};

// It lies in a page that the kernel empties in a forked child, even after a raw clone. So the
// child inherits neither the books nor a held lock.
struct Root {
  alignas(64) std::atomic<Process*> process;  // apart from the lock: launches read it
  alignas(64) pthread_mutex_t lock;
  // The loader and the unwinder have locks that a child must not inherit, so fork waits for these.
  alignas(64) std::atomic<int> unwinding;
  std::atomic<int> forking;
  std::atomic<uint64_t> forks;
};

extern constinit std::atomic<Root*> root;
extern constinit thread_local bool holding_lock;
extern constinit thread_local bool is_unwinding;

inline Process* existing_process() {
  // Pairs with the releases in start_process().
  return root.load(std::memory_order_acquire)->process.load(std::memory_order_acquire);
}

// Whether this process was forked from one that used CUDA, and has not used it itself.
bool is_idle_child();

// These give null without memory. The first touches no file and no driver.
Process* quiet_process();
Process* start_process();

inline Process* this_process() {
  Process* process = existing_process();
  const bool ready = process != nullptr && process->devices_known.load(std::memory_order_relaxed);
  return ready ? process : start_process();
}

// One lock orders the ledger and the log. It is never held across a call to the driver or the
// dynamic loader.
template <class Work>
void with_lock(Process& process, Work work) {
  if (holding_lock) [[unlikely]] {
    process.recorder.mark_lost(format::kLostReentrant);
    return;
  }
  pthread_mutex_t& lock = root.load(std::memory_order_relaxed)->lock;
  holding_lock = true;
  pthread_mutex_lock(&lock);
  work(process);
  pthread_mutex_unlock(&lock);
  holding_lock = false;
}

template <class Work>
void with_process(Work work) {
  if (Process* process = this_process()) with_lock(*process, work);
}

}  // namespace gpumem::shim

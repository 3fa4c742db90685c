#include "shim/process/caller.h"

#include <dlfcn.h>

#include "shim/base/guest.h"
#include "shim/loader/loaded_object.h"
#include "shim/process/thread_start.h"
#include "shim/stacks/unwinder.h"

namespace gpumem::shim {
namespace {

// Calls of dlclose in progress. Meanwhile an address may come to mean other code at any moment.
constinit std::atomic<int> unloading = 0;
// Those that have unloaded something.
constinit std::atomic<uint64_t> closings = 0;

// Goes around what takes the loader's or the unwinder's locks, and keeps fork waiting.
class Unwinding {
 public:
  Unwinding() : page_(*root.load(std::memory_order_relaxed)) {
    is_unwinding = true;
    ++page_.unwinding;
    // Bounded, since a fork handler may be waiting for this thread, or be this thread.
    for (int attempt = 0; page_.forking > 0 && attempt < 1000; ++attempt) {
      const KeepThreadState keep_thread_state;
      --page_.unwinding;
      usleep(100);
      ++page_.unwinding;
    }
  }
  Unwinding(const Unwinding&) = delete;
  Unwinding& operator=(const Unwinding&) = delete;
  ~Unwinding() {
    --page_.unwinding;
    is_unwinding = was_unwinding_;
  }

 private:
  Root& page_;
  bool was_unwinding_ = is_unwinding;
};

void forget_unloaded_code(Process& process) {
  static constinit std::atomic<uint64_t> unloads_seen = 0;
  const KeepThreadState keep_thread_state;
  const Unwinding guard;
  const uint64_t unloads = unload_count();
  if (unloads == unloads_seen) return;
  ++closings;
  const format::Encoder loaded = loaded_modules();
  bool gone = false;
  with_lock(process, [&](Process&) { gone = process.stacks.forget_unloaded(loaded); });
  if (gone) retire_fast_unwinder();
  unloads_seen = unloads;
}

int close_library(void* handle) {
  static constinit std::atomic<int (*)(void*)> next = nullptr;
  if (next == nullptr) next = reinterpret_cast<int (*)(void*)>(real_dlsym()(RTLD_NEXT, "dlclose"));
  ++unloading;
  const int result = next.load()(handle);
  Process* process = existing_process();
  if (result == 0 && process != nullptr && process->recording && !holding_lock && !is_unwinding) {
    forget_unloaded_code(*process);
  }
  --unloading;
  return result;
}

FrameRule ask_frame_rule(uintptr_t return_address) {
  const KeepThreadState keep_thread_state;
  const Unwinding guard;
  return frame_rule(return_address);
}

// False if the walker cannot take this stack. Inlined, so that it adds no frame.
[[gnu::always_inline]] inline bool walk(Trace& trace, WalkId& id, bool may_use_cache) {
  ThreadState* thread = quiet_thread();
  if (thread == nullptr) return false;
  const uint64_t seen = may_use_cache ? closings.load(std::memory_order_relaxed) : UINT64_MAX;
  is_unwinding = true;
  if (std::exchange(thread->closings_seen, seen) != seen || !may_use_cache) thread->walker.forget();
  const bool done = thread->walker.walk(trace, ask_frame_rule);
  id = thread->walker.latest();
  is_unwinding = false;
  return done;
}

}  // namespace

// A signal handler that interrupts the unwinder, or our own books, gets no stack.
PendingStack::PendingStack(const Process& process, Ask ask) {
  const format::StackKinds kinds = process.settings->stacks;
  if (is_unwinding || holding_lock) return;
  if (kinds.python) python_ = CPython::find();
  wanted_ = kinds.native || python_ != nullptr;
  is_recorded_ = kinds.native;
  wants_maker_ = ask == Ask::caller_and_maker;
  // A framework's call comes with a new stack, so where those are recorded locate() can look.
  if (wants_maker_ && !is_recorded_ && !has_makers()) {
    const Unwinding guard;
    wants_maker_ = look_for_makers();
  }
  if (!is_recorded_ && !wants_maker_) return;
  cacheable_ = unloading == 0;
  // Loading anything would wait for dlclose, whose destructors may be waiting for this thread.
  if (cacheable_ && !is_unwinder_loaded()) [[unlikely]] {
    const Unwinding guard;
    load_unwinder();
  }
  if (walk(trace_, walk_, cacheable_)) return;
  trace_.size = 0;
  if (!cacheable_) return;
  const Unwinding guard;
  unwind(trace_);
}

void PendingStack::locate() {
  // Not during a dlclose, whose destructors may be waiting for this thread.
  if (python_ != nullptr && cacheable_ && unloading == 0) watch_submissions();
  const Unwinding guard;
  if (wanted_) located_ = is_recorded_ ? shim::locate(trace_) : Located();
  if (wants_maker_) making_ = look_for_makers() ? find_making(trace_) : Making();
}

// Where native stacks are not recorded, one number does for all.
std::optional<uint32_t> PendingStack::trace_number(Process& process) {
  if (!is_recorded_) return 0;
  if (trace_.number || !cacheable_) return trace_.number;
  process.stacks.give_number(trace_);
  if (trace_.number && walk_ != WalkId::none)
    thread_state->walker.give_number(walk_, *trace_.number);
  return trace_.number;
}

bool PendingStack::attribute(Process& process) {
  Origin origin;
  if (wants_maker_ && has_makers()) {
    process.stacks.give_frames(trace_);
    const auto known = process.stacks.makings.find(trace_, closings);
    if (!making_ && !(known && cacheable_)) return false;
    origin.making = making_ ? *making_ : known.value_or(Making());
    if (!known && cacheable_) process.stacks.makings.remember(trace_, origin.making);
  }
  const ThreadState* thread = thread_state;
  if (thread != nullptr && thread->process != &process) thread = nullptr;
  const format::StackId start =
      thread != nullptr ? thread->work.forward_stack() : format::StackId::none;
  const StackTable::Key key =
      wanted_ ? process.stacks.key_of(trace_number(process), python_, start) : StackTable::Key();
  if (located_ && process.recorder.has_room_for_names()) {
    origin.caller.stack = process.stacks.add(*located_, python_, process.settings->stacks.native);
    if (cacheable_) process.stacks.remember(key, origin.caller.stack);
  } else if (wanted_) {
    const auto known = cacheable_ ? process.stacks.find(key) : std::nullopt;
    const bool must_look = wants_maker_ && !making_ && !has_makers();
    if (!known && (must_look || process.recorder.has_room_for_names())) {
      process.stacks.give_frames(trace_);
      return false;
    }
    origin.caller.stack = known.value_or(format::StackId::none);
  }
  if (thread != nullptr) {
    origin.caller.scope = thread->scopes.label();
    if (origin.caller.scope == format::ScopeId::none && thread->work.is_busy())
      origin.caller.scope = process.phases.label();
    origin.tidy = thread->scopes.tidy();
    origin.device = thread->context.device;
  }
  process.ledger.attribute_to(origin);
  return true;
}

void record_read_back() {
  with_caller(
      [](Process& process) { process.recorder.read_back(process.ledger.origin().caller.stack); });
}

}  // namespace gpumem::shim

// Unlike dlopen, it does not care who calls it.
GPUMEM_EXPORT int dlclose(void* handle) noexcept { return gpumem::shim::close_library(handle); }

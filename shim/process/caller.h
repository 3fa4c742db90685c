// Tells the ledger who is asking: the thread's stack and its scopes.
#pragma once

#include "shim/process/thread_state.h"

namespace gpumem::shim {

// Whether to find out too which framework is asking, as for what the driver gives.
enum class Ask : uint8_t { caller, caller_and_maker };

// The stack is taken before the lock, and numbered under it.
class PendingStack {
 public:
  PendingStack(const Process& process, Ask ask);

  // Under the lock. False if it is a new stack; locate() it outside the lock, and try again.
  bool attribute(Process& process);
  void locate();

 private:
  std::optional<uint32_t> trace_number(Process& process);

  Trace trace_;
  WalkId walk_ = WalkId::none;
  bool is_recorded_ = false;  // if not, it serves only to find the maker
  bool wants_maker_ = false;
  std::optional<Making> making_;
  const CPython* python_ = nullptr;
  bool wanted_ = false;
  bool cacheable_ = true;
  std::optional<Located> located_;
};

// Like with_process, for work that enters blocks, failures or contexts.
template <class Work>
void with_caller(Work work, Ask ask = Ask::caller) {
  Process* process = this_process();
  if (process == nullptr) return;
  PendingStack stack(*process, ask);
  for (bool is_new = true; is_new;) {
    is_new = false;
    with_lock(*process, [&](Process&) {
      is_new = !stack.attribute(*process);
      if (!is_new) work(*process);
    });
    if (is_new) stack.locate();
  }
}

// The calling stack has copied a device's memory to the host.
void record_read_back();

}  // namespace gpumem::shim

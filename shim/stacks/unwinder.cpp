#include "shim/stacks/unwinder.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <sys/syscall.h>

#include <atomic>

#include "gpumem/base/libunwind.h"
#include "shim/base/guest.h"
#include "shim/loader/driver.h"
#include "shim/loader/loaded_object.h"
#include "shim/stacks/modules.h"

namespace gpumem::shim {
namespace {

using Backtrace = int (*)(void**, int);
constinit std::atomic<Backtrace> fast_backtrace = nullptr;
constinit std::atomic<Backtrace> slow_backtrace = backtrace;
constinit std::atomic<bool> begun = false;

// libunwind tests an address by writing from it into a pipe, whose two numbers it goes on using
// after the program has closed them and opened files of its own. So it gets no pipe, and its
// write to descriptor -1 is answered here. Told of a failure, version 1.8 would trust no address.
int feign_pipe(int* descriptors, int /*flags*/) {
  descriptors[0] = descriptors[1] = -1;
  return 0;
}

long call_system(long number, long first, long address, long third, long fourth, long fifth,
                 long sixth) {
  if (number != SYS_write || static_cast<int>(first) != -1) {
    return syscall(number, first, address, third, fourth, fifth, sixth);
  }
  // This reads the set of signals before it refuses the invalid command, and changes nothing.
  syscall(SYS_rt_sigprocmask, -1, address & ~7L, nullptr, 8);
  return (address & ~7L) != 0 && errno != EFAULT ? 1 : -1;
}

bool take_pipe_away(const Object& libunwind) {
  int rebound = 0;
  libunwind.for_each_import([&](const Object::Import& import) {
    const std::string_view name = import.name;
    if (name == "pipe2" || name == "pipe")
      rebound |= import.rebind(reinterpret_cast<void*>(feign_pipe)) ? 1 : 0;
    if (name == "syscall") rebound |= import.rebind(reinterpret_cast<void*>(call_system)) ? 2 : 0;
  });
  return rebound == 3;
}

void* open_libunwind() {
  // Local, or its _Unwind functions would take the place of libgcc's.
  constexpr int kMode = RTLD_NOW | RTLD_LOCAL;
  const Text shim = mapped_file(reinterpret_cast<uintptr_t>(&open_libunwind));
  void* carried = shim.empty() ? nullptr : dlopen(carried_libunwind(shim.view()).c_str(), kMode);
  return carried != nullptr ? carried : dlopen(kSystemLibunwind, kMode);
}

Backtrace load_libunwind() {
  // A copy that the program loaded is the program's, pipe and all, and a second would call into it.
  if (dlopen(kSystemLibunwind, RTLD_LAZY | RTLD_NOLOAD) != nullptr) return nullptr;
  // It takes a lock in a thread's last instant, when ThreadSanitizer has let go of the thread.
  if (real_dlsym()(RTLD_DEFAULT, "__tsan_init") != nullptr) return nullptr;
  void* library = open_libunwind();
  void* function = library != nullptr ? real_dlsym()(library, "unw_backtrace") : nullptr;
  if (function == nullptr || !take_pipe_away(object_at(function))) return nullptr;
  void* frames[3];
  const auto unw_backtrace = reinterpret_cast<Backtrace>(function);
  return unw_backtrace(frames, 3) == 3 ? unw_backtrace : nullptr;
}

// It loads libgcc at its first call, which is better done now than in the middle of an allocation.
void prepare_backtrace() {
  // A libunwind that the program has loaded has a function of this name too.
  if (void* libc = kUsesLibunwind ? nullptr : dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD))
    slow_backtrace = reinterpret_cast<Backtrace>(real_dlsym()(libc, "backtrace"));
  void* frame = nullptr;
  slow_backtrace.load()(&frame, 1);
}

}  // namespace

void load_unwinder() {
  if (begun.exchange(true)) return;
  const KeepThreadState keep_thread_state;
  if (kUsesLibunwind) fast_backtrace = load_libunwind();
  if (fast_backtrace == nullptr) prepare_backtrace();
  dlerror();
}

bool is_unwinder_loaded() { return begun.load(std::memory_order_relaxed); }

void unwind(Trace& trace) {
  const KeepThreadState keep_thread_state;
  // Pairs with the store in load_unwinder().
  const Backtrace fast = fast_backtrace.load(std::memory_order_acquire);
  trace.size =
      std::max(0, (fast != nullptr ? fast : slow_backtrace.load())(trace.frames, Trace::kDeepest));
}

void retire_fast_unwinder() {
  if (fast_backtrace.exchange(nullptr) != nullptr) prepare_backtrace();
}

}  // namespace gpumem::shim

#include "shim/hooks/name_clash.h"

#include <dlfcn.h>

#include "shim/base/guest.h"
#include "shim/hooks/wrappers.h"
#include "shim/loader/driver.h"

namespace gpumem::shim {

void give_back_variables(const Object& library) {
  // A library looks up hundreds of functions in a row.
  static constinit thread_local std::pair<uintptr_t, uint64_t> last{};
  if (std::exchange(last, library.identity()) == library.identity()) return;

  const KeepThreadState keep_thread_state;
  library.for_each_import([&](const Object::Import& import) {
    if (import.own_variable != nullptr && is_our_wrapper(*import.slot))
      import.rebind(import.own_variable);
  });
}

}  // namespace gpumem::shim

#if defined(__aarch64__)
// Apart, since a function that lends out a variable of its own cannot end in a jump.
[[gnu::noinline]] static void give_back_variables_at(const void* address) {
  gpumem::shim::give_back_variables(gpumem::shim::object_at(address));
}

// Here a compiler fetches a variable's address before the lookup whose answer it will store, so
// that lookup is too late. This is gprof's hook, which an object calls before its constructors.
GPUMEM_EXPORT void __gmon_start__() noexcept {
  using namespace gpumem::shim;
  static constinit std::atomic<bool> has_looked = false;
  static constinit std::atomic<void (*)() noexcept> next = nullptr;
  if (!has_looked.exchange(true)) {
    next = reinterpret_cast<void (*)() noexcept>(real_dlsym()(RTLD_NEXT, "__gmon_start__"));
    dlerror();
  }
  give_back_variables_at(__builtin_return_address(0));
  // This has to compile to a jump, since the next one may ask who calls it too.
  if (const auto following = next.load()) following();
}
#endif

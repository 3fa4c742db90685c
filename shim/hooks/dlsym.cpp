// The second route to the driver: dlopen and dlsym. dlopen is left alone, since calling it for
// the program would lose the program's RPATH.
#include <dlfcn.h>

#include "shim/base/guest.h"
#include "shim/frameworks/cupy.h"
#include "shim/frameworks/jax.h"
#include "shim/frameworks/kokkos.h"
#include "shim/hooks/name_clash.h"
#include "shim/hooks/wrappers.h"
#include "shim/loader/driver.h"
#include "shim/loader/loaded_object.h"

namespace gpumem::shim {
namespace {

struct Route {
  DlsymFunction jump;
  void* answer;
};

// Another tool's dlsym, if one is preloaded after us; else glibc's.
constinit std::atomic<DlsymFunction> following_dlsym = nullptr;

[[gnu::constructor]] void find_following_dlsym() {
  following_dlsym = reinterpret_cast<DlsymFunction>(real_dlsym()(RTLD_NEXT, "dlsym"));
}

DlsymFunction next_dlsym() {
  const DlsymFunction following = following_dlsym.load(std::memory_order_relaxed);
  return following != nullptr ? following : real_dlsym();
}

// These two call nothing: sanitizers come here before their own string functions work.
bool looks_like_driver_name(const char* name) {
  return name != nullptr && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
}

// What stands in for a framework's function. It is given what was found, which may be null.
struct FrameworkEntry {
  const char* name;
  void* (*wrap)(void*);
};
constexpr FrameworkEntry kFrameworkEntries[] = {
    {"GetPjrtApi", [](void* found) { return found != nullptr ? wrap_pjrt_entry(found) : nullptr; }},
    {"PyInit_memory", wrap_cupy_entry},
    {"kokkosp_allocate_data", wrap_kokkos_allocation},
    {"kokkosp_deallocate_data", wrap_kokkos_free}};

const FrameworkEntry* framework_entry(const char* name) {
  for (const FrameworkEntry& entry : kFrameworkEntries) {
    if (name != nullptr && is_same_text(name, entry.name)) return &entry;
  }
  return nullptr;
}

// Among the caller and the libraries that it links.
void* look_up_near(const Object& caller, const char* name) {
  void* handle = dlopen(*caller.name() != '\0' ? caller.name() : nullptr, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* found = real_dlsym()(handle, name);
  dlclose(handle);
  return is_our_wrapper(found) ? nullptr : found;
}

// The answer of a search that passes over our exports, which exist whether or not the driver has
// the function or is even in sight, and would fool a feature probe. A miss sets dlerror.
Route search_past_us(const char* name, void* fallback) {
  void* found = real_dlsym()(RTLD_NEXT, name);
  if (found == nullptr && fallback == nullptr) return {};
  void* answer = found != nullptr ? wrap(name, found) : fallback;
  dlerror();
  return {nullptr, answer};
}

// One part of the driver looks for the next. Its calls have passed our hooks already, and a wrapper
// would lead them back to that very part.
Route route_within_driver(void* handle, const char* name) {
  if (handle == RTLD_NEXT || !is_our_wrapper(next_dlsym()(handle, name))) {
    return {next_dlsym(), nullptr};
  }
  return {nullptr, real_dlsym()(RTLD_NEXT, name)};
}

Route route(void* handle, const char* name, const void* return_address) {
  const Route unchanged{next_dlsym(), nullptr};
  if (const FrameworkEntry* entry = framework_entry(name);
      entry != nullptr && handle != RTLD_DEFAULT && handle != RTLD_NEXT) {
    void* answer = entry->wrap(next_dlsym()(handle, name));
    if (answer == nullptr) return unchanged;
    dlerror();
    return {nullptr, answer};
  }
  if (!looks_like_driver_name(name)) return unchanged;
  const Object caller = object_at(return_address);
  give_back_variables(caller);
  if (!is_tracked(name)) return unchanged;
  if (caller.is_part_of_driver()) return route_within_driver(handle, name);

  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) {
    void* found = next_dlsym()(handle, name);
    if (found == nullptr) return unchanged;
    return is_our_wrapper(found) ? search_past_us(name, nullptr)
                                 : Route{nullptr, wrap(name, found)};
  }

  void* near = look_up_near(caller, name);
  const bool defines_it = caller.contains(near);
  // An interposer wants the next in line: below us that is the driver, and above us it is we.
  if (handle == RTLD_NEXT && defines_it) return unchanged;
  const bool hooked = std::ranges::count(kHookNames, std::string_view(name)) > 0;
  if (handle == RTLD_DEFAULT && hooked && !is_our_wrapper(real_dlsym()(RTLD_DEFAULT, name))) {
    return unchanged;  // something comes before us
  }
  return search_past_us(name, defines_it ? near : wrap(name, near));
}

}  // namespace
}  // namespace gpumem::shim

extern "C" gpumem::shim::Route gpumem_route_dlsym(void* handle, const char* name,
                                                  const void* return_address) {
  return gpumem::shim::route(handle, name, return_address);
}

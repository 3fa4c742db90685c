// Kokkos is usually linked into the program, so the way in is its interface for tools. If the user
// has named a tool, two of its functions are wrapped. If not, the shim is the tool.
#include "shim/frameworks/kokkos.h"

#include <dlfcn.h>

#include "shim/base/guest.h"
#include "shim/frameworks/pool_hooks.h"
#include "shim/loader/foreign.h"
#include "shim/stacks/makers.h"

namespace gpumem::shim {

constexpr FrameworkLibrary kKokkosLibraries[] = {
    {"", "libkokkoscore", format::Maker::kokkos, true, 0}};
constinit const FrameworkLibraries kokkos_libraries = kKokkosLibraries;

namespace {

struct MemorySpace {
  char name[64];
};
using Callback = void (*)(MemorySpace, const char* label, const void* address, uint64_t size);

// The user's tool's, once Kokkos has asked.
struct Wrapped {
  std::atomic<bool> is_known = false;
  std::atomic<Callback> theirs = nullptr;

  // A tool may load further tools, and ask for their functions in turn.
  void* wrap(void* found, Callback ours) {
    if (!is_known.exchange(true)) theirs = reinterpret_cast<Callback>(found);
    return found == reinterpret_cast<void*>(theirs.load()) ? reinterpret_cast<void*>(ours)
                                                           : nullptr;
  }
};
constinit Wrapped allocation;
constinit Wrapped release;

bool is_on_device(const MemorySpace& space) { return is_same_text(space.name, "Cuda"); }

void after_allocation(MemorySpace space, const char* label, const void* address, uint64_t size) {
  if (is_on_device(space))
    note_handed_out(format::Pool::kokkos, key_of(address), size, label != nullptr ? label : "");
  if (const Callback theirs = allocation.theirs) theirs(space, label, address, size);
}

void before_release(MemorySpace space, const char* label, const void* address, uint64_t size) {
  if (is_on_device(space)) note_given_back(format::Pool::kokkos, key_of(address));
  if (const Callback theirs = release.theirs) theirs(space, label, address, size);
}

// Until our constructor has run, one of glibc's that does the same.
constinit std::atomic<char* (*)(const char*)> following_getenv = secure_getenv;

[[gnu::constructor]] void find_following_getenv() {
  if (char* (*following)(const char*) = nullptr; bind_symbol(following, "getenv", RTLD_NEXT))
    following_getenv = following;
}

}  // namespace

void* wrap_kokkos_allocation(void* found) { return allocation.wrap(found, after_allocation); }
void* wrap_kokkos_free(void* found) { return release.wrap(found, before_release); }

// The variable is not really set, since a child would inherit it. Kokkos aborts if it differs from
// the older variable, which a script may set for that child.
GPUMEM_EXPORT char* getenv(const char* name) noexcept {
  const auto following = following_getenv.load(std::memory_order_relaxed);
  char* value = following(name);
  if (value != nullptr || !is_same_text(name, "KOKKOS_TOOLS_LIBS") ||
      following("KOKKOS_PROFILE_LIBRARY") != nullptr)
    return value;
  Dl_info shim{};
  return dladdr(&allocation, &shim) != 0 ? const_cast<char*>(shim.dli_fname) : nullptr;
}

}  // namespace gpumem::shim

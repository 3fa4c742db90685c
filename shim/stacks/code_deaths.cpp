#include "shim/stacks/code_deaths.h"

#include <atomic>
#include <cstddef>

namespace gpumem::shim {
namespace {

using Destructor = void (*)(void*);
// tp_dealloc, in every version.
constexpr ptrdiff_t kTypeDestructor = 48;

constinit std::atomic<Destructor*> slot = nullptr;
constinit std::atomic<Destructor> pythons = nullptr;
constinit std::atomic<uint64_t> deaths = 0;

// The GIL orders this before any frame of the next object at that address.
void destroy(void* code) {
  deaths.fetch_add(1, std::memory_order_relaxed);
  pythons.load()(code);
}

}  // namespace

void count_code_deaths(void* code_type) {
  auto* own = reinterpret_cast<Destructor*>(static_cast<char*>(code_type) + kTypeDestructor);
  if (Destructor* none = nullptr; !slot.compare_exchange_strong(none, own)) return;
  pythons = *own;
  std::atomic_ref(*own).store(destroy);
}

std::optional<uint64_t> code_deaths() {
  Destructor* own = slot.load(std::memory_order_relaxed);
  if (own == nullptr || std::atomic_ref(*own).load(std::memory_order_relaxed) != destroy)
    return std::nullopt;
  return deaths.load(std::memory_order_relaxed);
}

}  // namespace gpumem::shim

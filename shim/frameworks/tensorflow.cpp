// TensorFlow's pool is tsl::BFCAllocator, whose methods are called through the loader's bindings.
// These take the place of two, and call them in turn. The class also serves the host's memory.
#include <dlfcn.h>

#include "shim/base/guest.h"
#include "shim/frameworks/jax.h"
#include "shim/process/caller.h"
#include "shim/stacks/makers.h"

#define GPUMEM_ALLOCATE_RAW _ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE
#define GPUMEM_DEALLOCATE_RAW _ZN3tsl12BFCAllocator13DeallocateRawEPv
#define GPUMEM_QUOTE(name) #name
#define GPUMEM_NAME(macro) GPUMEM_QUOTE(macro)

namespace gpumem::shim {

constexpr FrameworkLibrary kTensorflowLibraries[] = {
    {"", "libtensorflow", format::Maker::tensorflow, true, Making::kPinned}};
constinit const FrameworkLibraries tensorflow_libraries = kTensorflowLibraries;

namespace {

struct Methods {
  const void* table;  // the class's virtual one
  const Methods* next;
  void* (*allocate)(void*, size_t, size_t, const void*);
  void (*deallocate)(void*, void*);
  size_t (*allocated_size)(const void*, const void*);
};

// Several libraries carry a copy of the class, so each object gets those of its own.
Methods look_up(const void* table) {
  const KeepThreadState keep_thread_state;
  Dl_info owner{};
  void* library =
      dladdr(table, &owner) != 0 ? dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    void* address = library != nullptr ? real_dlsym()(library, name) : nullptr;
    function =
        reinterpret_cast<Function*>(address != nullptr ? address : real_dlsym()(RTLD_NEXT, name));
  };
  Methods methods{table, nullptr, nullptr, nullptr, nullptr};
  find(methods.allocate, GPUMEM_NAME(GPUMEM_ALLOCATE_RAW));
  find(methods.deallocate, GPUMEM_NAME(GPUMEM_DEALLOCATE_RAW));
  find(methods.allocated_size, "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv");
  dlerror();
  return methods;
}

Methods methods_of(const void* allocator) {
  static constinit std::atomic<const Methods*> known = nullptr;
  const void* table = *static_cast<const void* const*>(allocator);
  for (const Methods* methods = known; methods != nullptr; methods = methods->next) {
    if (methods->table == table) return *methods;
  }
  const Methods found = look_up(table);
  if (Methods* saved = create<Methods>()) {
    *saved = found;
    while (!known.compare_exchange_weak(saved->next, saved)) continue;
  }
  return found;
}

// Asked before a stack is taken, which the host's blocks are not worth. A failure has no address,
// so it goes by the allocator's earlier blocks.
std::optional<format::Account> device_of(const void* allocator, const void* block) {
  Process* process = existing_process();
  if (process == nullptr || !process->recording) return std::nullopt;
  std::optional<format::Account> device;
  with_lock(*process, [&](Process&) {
    if (block != nullptr) device = process->ledger.pool_device(key_of(block));
    if (device) process->note(process->pool_devices_by_allocator, key_of(allocator), *device);
    const format::Account* earlier = process->pool_devices_by_allocator.find(key_of(allocator));
    if (block == nullptr && earlier != nullptr) device = *earlier;
  });
  return device;
}

void* allocate(void* allocator, size_t alignment, size_t size, const void* attributes) {
  const Methods methods = methods_of(allocator);
  void* block = methods.allocate(allocator, alignment, size, attributes);
  const bool can_tell = size > 0 && methods.allocated_size != nullptr;
  const std::optional<format::Account> device =
      can_tell ? device_of(allocator, block) : std::nullopt;
  if (!device) return block;
  // As its own counter has it: with what was too little to split off.
  const size_t taken = block != nullptr ? methods.allocated_size(allocator, block) : 0;
  read_jax_totals();
  with_caller([&](Process& process) {
    process.recorder.name_pool(*device, format::Pool::tensorflow);
    if (block == nullptr) {
      process.recorder.pool_failure(*device, size, process.ledger.origin().caller);
    } else if (process.ledger.add_pool_block(key_of(block), taken, format::Pool::tensorflow) !=
               Ledger::Answer::done) {
      process.recorder.problem("in_use differs from TensorFlow's own count: a block was not seen");
    }
  });
  return block;
}

void deallocate(void* allocator, void* block) {
  read_jax_totals();
  // Before the real one: another thread may be given this address at once.
  if (Process* process = existing_process(); process != nullptr && process->recording)
    with_lock(*process, [&](Process&) {
      process->ledger.remove_pool_block(key_of(block), format::Pool::tensorflow);
    });
  methods_of(allocator).deallocate(allocator, block);
}

}  // namespace
}  // namespace gpumem::shim

GPUMEM_EXPORT void* GPUMEM_ALLOCATE_RAW(void* allocator, size_t alignment, size_t size,
                                        const void* attributes) {
  return gpumem::shim::allocate(allocator, alignment, size, attributes);
}

GPUMEM_EXPORT void GPUMEM_DEALLOCATE_RAW(void* allocator, void* block) {
  gpumem::shim::deallocate(allocator, block);
}

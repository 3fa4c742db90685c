// PyTorch's caching allocator tells its profiler of every block, through functions of libc10.so.
// These take their place, and call them in turn. They come under the allocator's mutex.
#include <dlfcn.h>

#include "shim/base/guest.h"
#include "shim/frameworks/jax.h"
#include "shim/frameworks/operators.h"
#include "shim/frameworks/tensor_uses.h"
#include "shim/process/caller.h"
#include "shim/stacks/makers.h"

namespace gpumem::shim {

constexpr std::string_view kAnyFunction[] = {""};
constexpr FrameworkLibrary kPytorchLibraries[] = {
    {"", "libc10_cuda", format::Maker::pytorch, true, 0, kAnyFunction},
    {"", "libtorch_cuda", format::Maker::pytorch_operators, false, Making::kPinned}};
constinit const FrameworkLibraries pytorch_libraries = kPytorchLibraries;

namespace {

// A c10::Device, as the whole register that it comes in.
using Device = uint64_t;

// Nothing for any but a CUDA device of a process that is recording.
std::optional<format::Account> account_of(Device device) {
  const Process* process = existing_process();
  const format::Account index = device >> 8 & 0xff;
  const bool ours = (device & 0xff) == 1 && process != nullptr && process->recording;
  return ours && format::is_device(index) ? std::optional(index) : std::nullopt;
}

// RTLD_NEXT does not reach a library that Python loaded.
template <class Function>
Function* original(std::atomic<Function*>& known, const char* name,
                   const char* owner = "libc10.so") {
  if (known == nullptr) {
    const KeepThreadState keep_thread_state;
    void* library = dlopen(owner, RTLD_LAZY | RTLD_NOLOAD);
    known =
        reinterpret_cast<Function*>(real_dlsym()(library != nullptr ? library : RTLD_NEXT, name));
  }
  return known;
}

// Each event carries PyTorch's own total, so a block that we missed shows at once.
void compare(Process& process, format::Account device, int64_t change, uint64_t allocated) {
  process.pytorch_bytes[device] += change;
  if (process.pytorch_bytes[device] == allocated) return;
  process.recorder.problem(
      "in_use differs from PyTorch's own count: a block was not seen, or lies in "
      "memory that is not a GPU's");
}

void note_block(void* address, int64_t change, uint64_t allocated, format::Account device) {
  read_jax_totals();
  if (change > 0) {
    note_untold_request(*existing_process(), change);
    const uint64_t stream = stream_of_request(*existing_process(), device);
    return with_caller([&](Process& process) {
      process.kv_cache.expect_block(key_of(address));
      const BlockOrigin origin = describe_block(process, key_of(address), change, stream);
      const bool done = process.ledger.add_pool_block(
                            key_of(address), change, format::Pool::pytorch) == Ledger::Answer::done;
      if (done && process.settings->layers)
        process.kv_cache.add_block(key_of(address), origin.own_size, device, origin.has_layer);
      compare(process, device, done ? change : 0, allocated);
    });
  }
  note_returns(*existing_process());
  with_lock(*existing_process(), [&](Process& process) {
    process.kv_cache.expect_block(key_of(address));
    note_tensor_free(process);
    // A block is gone already if its context was reset.
    process.ledger.remove_pool_block(key_of(address), format::Pool::pytorch);
    process.kv_cache.remove_block(key_of(address));
    compare(process, device, change, allocated);
  });
}

void note_failure(int64_t wanted, format::Account device) {
  note_failed_request();
  with_caller([&](Process& process) {
    process.recorder.name_pool(device, format::Pool::pytorch);
    process.recorder.pool_failure(device, wanted, process.ledger.origin().caller);
  });
}

}  // namespace
}  // namespace gpumem::shim

// Before 2.0 the totals were signed, which changes only the names.
#define GPUMEM_DEFINE_PYTORCH_HOOKS(totals)                                                        \
  GPUMEM_EXPORT void _ZN3c1027reportMemoryUsageToProfilerEPvl##totals##NS_6DeviceE(                \
      void* address, int64_t change, uint64_t allocated, uint64_t reserved, uint64_t device) {     \
    using namespace gpumem::shim;                                                                  \
    static constinit std::atomic<void (*)(void*, int64_t, uint64_t, uint64_t, Device)> next;       \
    if (const auto account = account_of(device)) note_block(address, change, allocated, *account); \
    if (auto* function = original(next, __func__))                                                 \
      function(address, change, allocated, reserved, device);                                      \
  }                                                                                                \
  GPUMEM_EXPORT void _ZN3c1027reportOutOfMemoryToProfilerEl##totals##NS_6DeviceE(                  \
      int64_t wanted, uint64_t allocated, uint64_t reserved, uint64_t device) {                    \
    using namespace gpumem::shim;                                                                  \
    static constinit std::atomic<void (*)(int64_t, uint64_t, uint64_t, Device)> next;              \
    if (const auto account = account_of(device)) note_failure(wanted, *account);                   \
    if (auto* function = original(next, __func__)) function(wanted, allocated, reserved, device);  \
  }

GPUMEM_DEFINE_PYTORCH_HOOKS(mm)
GPUMEM_DEFINE_PYTORCH_HOOKS(ll)

// A block may be up to 1 MiB more than was asked for, and only this step of the rounding is told
// the request. From 2.9 on it has the second name.
#define GPUMEM_DEFINE_REQUEST_HOOK(name, owner)                                          \
  GPUMEM_EXPORT size_t name(size_t size) {                                               \
    using namespace gpumem::shim;                                                        \
    static constinit std::atomic<size_t (*)(size_t)> next;                               \
    if (Process* process = existing_process(); process != nullptr && process->recording) \
      note_request(*process, size);                                                      \
    auto* function = original(next, __func__, owner);                                    \
    return function != nullptr ? function(size) : 0;                                     \
  }

GPUMEM_DEFINE_REQUEST_HOOK(
    _ZN3c104cuda20CUDACachingAllocator19CUDAAllocatorConfig24roundup_power2_divisionsEm,
    "libc10_cuda.so")
GPUMEM_DEFINE_REQUEST_HOOK(
    _ZN3c1016CachingAllocator26AcceleratorAllocatorConfig24roundup_power2_divisionsEm, "libc10.so")

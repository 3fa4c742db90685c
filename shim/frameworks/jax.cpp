#include "shim/frameworks/jax.h"

#include <dlfcn.h>

#include <cstring>

#include "shim/base/guest.h"
#include "shim/frameworks/jax_calls.h"
#include "shim/frameworks/jax_pjrt.h"
#include "shim/frameworks/jax_pool.h"
#include "shim/stacks/makers.h"

namespace gpumem::shim {

constexpr FrameworkLibrary kJaxLibraries[] = {
    {"", "xla_cuda_plugin", format::Maker::jax, true, Making::kPinned | Making::kManaged},
    // These keep the handles of NVIDIA's libraries.
    {"_plugin/", "_linalg.", format::Maker::none, false, 0},
    {"_plugin/", "_rnn.", format::Maker::none, false, 0},
    {"_plugin/", "_solver.", format::Maker::none, false, 0},
    {"_plugin/", "_sparse.", format::Maker::none, false, 0}};
constinit const FrameworkLibraries jax_libraries = kJaxLibraries;

namespace {

using namespace pjrt;

// Making, copying and deleting a buffer; loading a program; and asking for the totals.
using ChangingSlots = std::index_sequence<22, 34, 56, 67, 69, 92, 103, 112, 129>;

struct Creation {
  Header header;
  void* options[6];
  void* client;
};
struct Devices {
  Header header{sizeof(Devices)};
  void* client;
  void* const* devices = nullptr;
  size_t count = 0;
};
struct HardwareId {
  Header header{offsetof(HardwareId, ordinal) + sizeof(int)};
  void* device;
  int ordinal = -1;
};
struct Optional {
  uint64_t value;
  bool is_set;
};
// A plugin refuses a structure that is smaller than the one that it was built with.
struct Stats {
  Header header{sizeof(Stats)};
  void* device;
  uint64_t in_use = 0;
  Optional peak = {}, allocations = {}, largest_block = {}, limit = {}, others[4] = {},
           reserved = {}, later[32] = {};
};

constinit std::atomic<const Table* (*)()> plugin_entry = nullptr;

// Held across a reading, so that readings are entered in order and the client outlives them.
constinit pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;
constinit void* client = nullptr;
constinit std::atomic<const Process*> clients_process = nullptr;  // not a forked child
constinit std::atomic<bool> sees_blocks = false;                  // and so takes no readings

// Null unless its pools are followed block by block.
Process* following_process() {
  Process* process = existing_process();
  return sees_blocks && process == clients_process ? process : nullptr;
}

void read_device(Process& process, void* device, bool is_last) {
  HardwareId id{.device = device};
  Stats stats{.device = device};
  // Only JAX's own pool has a reserve; with the other allocators each array is a driver call.
  if (!call(kLocalHardwareId, id) || !format::is_device(id.ordinal) || !call(kMemoryStats, stats) ||
      !stats.peak.is_set || !stats.reserved.is_set || stats.reserved.value == 0)
    return;
  Ledger::PoolTotals totals{stats.in_use, stats.peak.value, stats.reserved.value};
  if (stats.allocations.is_set) totals.allocations = stats.allocations.value;
  if (stats.largest_block.is_set) totals.largest_block = stats.largest_block.value;
  with_lock(process, [&](Process&) {
    process.recorder.name_pool(id.ordinal, format::Pool::jax);
    process.recorder.finding(
        FindingKind::pool_totals_only,
        "gpumem does not know the allocator in this build of JAX, or its plugin has been stripped "
        "of "
        "its symbols. So in_use has the pool's totals, but no holders, and there are no steps");
    process.ledger.set_pool_totals(id.ordinal, format::Maker::jax, totals);
    if (is_last) process.ledger.end_pool_totals(id.ordinal);
  });
}

// `ending` is a client that is about to be destroyed.
void read_totals(const void* ending) {
  Process* process = existing_process();
  if (process == nullptr || process != clients_process || sees_blocks || holding_lock) return;
  const KeepThreadState keep_thread_state;
  pthread_mutex_lock(&reading);
  if (Devices all{.client = client}; client != nullptr && call(kAddressableDevices, all)) {
    for (void* device : std::span(all.devices, all.count))
      read_device(*process, device, ending == client);
  }
  if (ending == client) client = nullptr;
  pthread_mutex_unlock(&reading);
}

template <size_t slot>
void* call_and_read(void* arguments) {
  const OutsideJaxCall outside;
  void* error = forward(slot, arguments);
  read_totals(nullptr);
  return error;
}

template <size_t slot, void* (*with_blocks)(Process&, void*)>
void* call_for_caller(void* arguments) {
  Process* process = following_process();
  return process != nullptr ? with_blocks(*process, arguments) : call_and_read<slot>(arguments);
}

template <size_t slot, void (*forget)(Process&, const void*)>
void* destroy(void* arguments) {
  if (Process* process = following_process())
    forget(*process, static_cast<const OfObject*>(arguments)->object);
  return call_and_read<slot>(arguments);
}

// All of the client's, or none.
bool follow_pools(Process& process) {
  Devices all{.client = client};
  const bool has_all = call(kAddressableDevices, all) &&
                       std::ranges::all_of(std::span(all.devices, all.count), [&](void* device) {
                         HardwareId id{.device = device};
                         Stats stats{.device = device};
                         const JaxPoolFinder finder;
                         return call(kLocalHardwareId, id) && format::is_device(id.ordinal) &&
                                call(kMemoryStats, stats) &&
                                finder.follow(process, id.ordinal, stats.limit.value);
                       });
  if (!has_all) forget_jax_pools();
  return has_all;
}

void* create_client(void* arguments) {
  void* error = forward(kClientCreate, arguments);
  Process* process = existing_process();
  if (error != nullptr || process == nullptr || !process->recording) return error;
  const KeepThreadState keep_thread_state;
  pthread_mutex_lock(&reading);
  const bool is_only = client == nullptr;
  clients_process = process;
  if (is_only) {
    client = static_cast<const Creation*>(arguments)->client;
    sees_blocks = follow_pools(*process);
  }
  pthread_mutex_unlock(&reading);
  if (!is_only) {
    with_lock(*process, [](Process& locked) {
      locked.recorder.problem("JAX has two clients at once, and in_use has only the first's pool");
    });
  }
  return nullptr;
}

void* destroy_client(void* arguments) {
  const void* ending = static_cast<const OfObject*>(arguments)->object;
  read_totals(ending);
  // It frees its last blocks as it goes.
  void* error = forward(kClientDestroy, arguments);
  if (following_process() == nullptr) return error;
  pthread_mutex_lock(&reading);
  if (ending == client) {
    client = nullptr;
    forget_jax_pools();
  }
  pthread_mutex_unlock(&reading);
  return error;
}

template <size_t... slots>
void read_after(Table& table, std::index_sequence<slots...> /*slots*/) {
  ((table.functions[slots] = table.functions[slots] ? call_and_read<slots> : nullptr), ...);
}

// A copy of the plugin's, which is not ours to write to.
const Table* hooked_table() {
  static constinit std::atomic<const Table*> made = nullptr;
  const Table* theirs = plugin_entry.load()();
  if (made != nullptr) return made;
  const bool known = theirs != nullptr && theirs->major == kMajorVersion &&
                     theirs->has(kBufferDestroy) && theirs->header.size <= sizeof(Table);
  Table* ours = known ? create<Table>() : nullptr;
  if (ours == nullptr) return theirs;
  plugin = theirs;
  std::memcpy(static_cast<void*>(ours), theirs, theirs->header.size);
  ours->functions[kClientCreate] = create_client;
  ours->functions[kClientDestroy] = destroy_client;
  ours->functions[kCompile] = call_for_caller<kCompile, compile_for_jax>;
  ours->functions[kExecute] = call_for_caller<kExecute, execute_for_jax>;
  ours->functions[kLoadedDestroy] = destroy<kLoadedDestroy, forget_jax_executable>;
  ours->functions[kBufferDestroy] = destroy<kBufferDestroy, forget_jax_buffer>;
  read_after(*ours, ChangingSlots());
  hook_jax_allocator(reinterpret_cast<const void*>(plugin_entry.load()));
  return made = ours;
}

}  // namespace

void* wrap_pjrt_entry(void* entry) {
  Dl_info owner{};
  if (dladdr(entry, &owner) == 0 || std::strstr(owner.dli_fname, "xla_cuda_plugin") == nullptr)
    return entry;
  const auto given = reinterpret_cast<const Table* (*)()>(entry);
  const Table* (*first)() = nullptr;
  const bool is_ours = plugin_entry.compare_exchange_strong(first, given) || first == given;
  return is_ours ? reinterpret_cast<void*>(hooked_table) : entry;
}

void read_jax_totals() { read_totals(nullptr); }

}  // namespace gpumem::shim

// RMM's pool, arena and fixed-size resources. Since 26.6 librmm.so has the functions that cut and
// take back their blocks. These take their place, and call them in turn; RMM's exceptions pass
// through. The names have the version in them, so another version's are left alone.
#include <cstring>

#include "shim/base/guest.h"
#include "shim/frameworks/pool_hooks.h"
#include "shim/stacks/makers.h"

namespace gpumem::shim {

constexpr std::string_view kGrowers[] = {"_from_upstream", "11expand_pool", "_resource_implC"};
constexpr FrameworkLibrary kRmmLibraries[] = {
    {"", "librmm", format::Maker::rmm, true, 0, kGrowers},
    // Before 26.6 the pools were templates, and compiled into these.
    {"rmm/pylibrmm/", "memory_resource.", format::Maker::rmm, true, 0},
    {"rmm/pylibrmm/memory_resource/", "", format::Maker::rmm, true, 0}};
constinit const FrameworkLibraries rmm_libraries = kRmmLibraries;

namespace rmm {

// Each is returned as RMM's class of that name is.
struct BlockBase {
  void* address;
};
struct Block {
  void* address;
  size_t size;
  bool is_head;
};
template <class Part>
struct Split {
  Part taken;
  Part rest;
};

}  // namespace rmm

namespace {

using format::Pool;
using rmm::Block;
using rmm::BlockBase;
using rmm::Split;

// A pool rounds each request up, and then looks for a block. RMM's statistics count the request.
constinit thread_local size_t last_rounded = 0;

// What a pool could not serve from its free blocks.
struct Shortfall {
  const void* pool = nullptr;
  size_t size = 0;
};
constinit thread_local Shortfall shortfall;

// RMM also pools pinned and managed memory. A failure has no address, so it goes by the segments.
void note_segment(const void* pool, const void* address) {
  Process* process = recording_process();
  if (process == nullptr) return;
  with_lock(*process, [&](Process&) {
    const std::optional<format::Account> device = process->ledger.pool_device(key_of(address));
    if (device) process->recorder.name_pool(*device, Pool::rmm);
    process->note(process->pool_devices_by_allocator, key_of(pool),
                  device.value_or(format::kAccounts));
  });
}

void note_block(const void* address, size_t size) {
  note_handed_out(Pool::rmm, key_of(address), size, {}, Ask::caller_and_maker);
}

size_t align_up(auto* real, size_t value, size_t alignment) {
  last_rounded = value;
  return real(value, alignment);
}

template <class Part>
Split<Part> cut(auto* real, void* pool, const Part* block, size_t size) {
  constexpr size_t kAlignment = 256;
  note_block(block->address, size - last_rounded < kAlignment ? last_rounded : size);
  return real(pool, block, size);
}

auto give_back(auto* real, void* pool, void* address, size_t size) {
  note_given_back(Pool::rmm, key_of(address));
  return real(pool, address, size);
}

auto expand(auto* real, void* pool, size_t size, void* free_blocks, void* stream) {
  const size_t request = last_rounded;
  shortfall = {pool, size};
  const auto block = real(pool, size, free_blocks, stream);
  shortfall = {};
  last_rounded = request;
  return block;
}

Block take_segment(auto* real, void* pool, size_t size, void* stream) {
  const Shortfall own = shortfall;
  const Block segment = real(pool, size, stream);
  shortfall = own;
  if (segment.address != nullptr) note_segment(pool, segment.address);
  return segment;
}

void* allocate_in_arena(auto* real, void* arena, void* stream, size_t size, size_t alignment) {
  shortfall = {arena, size};
  void* address = real(arena, stream, size, alignment);
  shortfall = {};
  if (address != nullptr) note_segment(arena, address);
  note_block(address, size);
  return address;
}

void free_in_arena(auto* real, void* arena, void* stream, void* address, size_t size,
                   size_t alignment) {
  if (size > 0) note_given_back(Pool::rmm, key_of(address));
  real(arena, stream, address, size, alignment);
}

// The shim can catch nothing. A pool also gets this error from upstream, and then asks for less.
void make_error(auto* real, void* error, const char* message) {
  real(error, message);
  Process* process = recording_process();
  if (process == nullptr || std::strstr(message, "Maximum pool size exceeded") == nullptr) return;
  const Shortfall failed = std::exchange(shortfall, {});
  if (failed.pool == nullptr) return;
  format::Account device = format::kAccounts;
  with_lock(*process, [&](Process&) {
    if (const auto* known = process->pool_devices_by_allocator.find(key_of(failed.pool)))
      device = *known;
  });
  note_refusal(Pool::rmm, device, failed.size);
}

// Defines `symbol`, which passes the original and its arguments to `handler`.
#define GPUMEM_HOOK(symbol, handler, Result, parameters, ...)                        \
  GPUMEM_EXPORT Result symbol parameters {                                           \
    static constinit std::atomic<void*> real = nullptr;                              \
    if (real == nullptr) real = find_hidden(#symbol, {__builtin_return_address(0)}); \
    return handler(reinterpret_cast<decltype(&symbol)>(real.load()), __VA_ARGS__);   \
  }

}  // namespace

// `space` begins each name. The others are how a name refers to rmm::mr::detail, and to a stream.
#define GPUMEM_DEFINE_RMM_HOOKS(space, detail, stream_type)                                       \
  GPUMEM_HOOK(space##8align_upEmm, align_up, size_t, (size_t value, size_t unit), value, unit)    \
  GPUMEM_HOOK(space##13out_of_memoryC1EPKc, make_error, void, (void* error, const char* message), \
              error, message)                                                                     \
  GPUMEM_DEFINE_LIST_HOOKS(space##2mr6detail25pool_memory_resource_impl, detail, Block, 5block,   \
                           20coalescing_free_list, stream_type)                                   \
  GPUMEM_DEFINE_LIST_HOOKS(space##2mr6detail31fixed_size_memory_resource_impl, detail, BlockBase, \
                           10block_base, 20fixed_size_free_list, stream_type)                     \
  GPUMEM_HOOK(space##2mr6detail25pool_memory_resource_impl19block_from_upstreamEm##stream_type,   \
              take_segment, Block, (void* pool, size_t size, void* stream), pool, size, stream)   \
  GPUMEM_HOOK(space##2mr6detail26arena_memory_resource_impl8allocateEN4cuda3__410stream_refEmm,   \
              allocate_in_arena, void*, (void* arena, void* stream, size_t size, size_t unit),    \
              arena, stream, size, unit)                                                          \
  GPUMEM_HOOK(                                                                                    \
      space##2mr6detail26arena_memory_resource_impl10deallocateEN4cuda3__410stream_refEPvmm,      \
      free_in_arena, void, (void* arena, void* stream, void* address, size_t size, size_t unit),  \
      arena, stream, address, size, unit)

#define GPUMEM_DEFINE_LIST_HOOKS(resource, detail, Part, part_type, list_type, stream_type) \
  GPUMEM_HOOK(resource##19allocate_from_blockERK##detail##part_type##Em, cut, Split<Part>,  \
              (void* pool, const Part* block, size_t size), pool, block, size)              \
  GPUMEM_HOOK(resource##10free_blockEPvm, give_back, Part,                                  \
              (void* pool, void* address, size_t size), pool, address, size)                \
  GPUMEM_HOOK(resource##11expand_poolEmR##detail##list_type##E##stream_type, expand, Part,  \
              (void* pool, size_t size, void* blocks, void* stream), pool, size, blocks, stream)

GPUMEM_DEFINE_RMM_HOOKS(_ZN3rmm, NS1_, NS_16cuda_stream_viewE)
GPUMEM_DEFINE_RMM_HOOKS(_ZN3rmm9_RMM_26_8, NS2_, NS0_16cuda_stream_viewE)
GPUMEM_DEFINE_RMM_HOOKS(_ZN3rmm10_RMM_26_10, NS2_, N4cuda3__410stream_refE)

}  // namespace gpumem::shim

#include "sim/driver/pool.h"

#include <cstring>
#include <tuple>

#include "sim/driver/graph.h"
#include "sim/driver/stream.h"

namespace sim {
namespace {

struct Choice {
  Pool* standard = nullptr;
  Pool* current = nullptr;
};
using PoolPlace = std::tuple<CUmemAllocationType, CUmemLocationType, int>;
struct Choices : std::map<PoolPlace, Choice> {};

PoolPlace place_of(const CUmemPoolProps& properties) {
  const CUmemLocation& location = properties.location;
  return {properties.allocType, location.type,
          location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : 0};
}

Choice& pools_at(const CUmemLocation& location, CUmemAllocationType type) {
  CUmemPoolProps properties{};
  properties.allocType = type;
  properties.location = location;
  backing_device(properties);
  Choice& choice = global<Choices>()[place_of(properties)];
  if (!choice.standard) {
    choice.current = choice.standard = new Pool(properties);
    choice.standard->is_default = true;
  }
  return choice;
}

Choice& pools_of(CUdevice device) {
  return pools_at({CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ALLOCATION_TYPE_PINNED);
}

void choose(Choice& choice, Pool& pool) {
  require(place_of(pool.properties) == place_of(choice.standard->properties) && !pool.imported);
  choice.current = &pool;
}

CUdeviceptr allocate(Pool& pool, size_t size, Stream& stream) {
  require(!pool.imported, CUDA_ERROR_NOT_PERMITTED);
  if (size == 0) return 0;
  if (stream.capture) {
    auto node = operation(CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    node.alloc.poolProps = pool.properties;
    node.alloc.poolProps.handleTypes = CU_MEM_HANDLE_TYPE_NONE;
    node.alloc.bytesize = size;
    submit(stream, node);
    return get<Node>(stream.frontier.front()).params.alloc.dptr;
  }
  Backing& backing = *pool.backing;
  const size_t total = plus(backing.used, pooled_size(size));
  const size_t limit = pool.properties.maxSize;
  if ((limit && total > round_up(limit, granularity)) || !backing.reserve(total)) {
    if (backing.device) backing.device->out_of_memory();
    fail(CUDA_ERROR_OUT_OF_MEMORY);
  }
  Block& block = add_pooled_block(pool.properties, pool.backing, size);
  block.pool = pool.as<CUmemoryPool>();
  return block.address;
}

bool is_policy(CUmemPool_attribute which) {
  return which >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
         which <= CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
}

cuuint64_t figure(const Backing& backing, CUmemPool_attribute which) {
  switch (which) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: return backing.release_threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT: return backing.reserved;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH: return backing.reserved_high;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT: return backing.used;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH: return backing.used_high;
    default: fail();
  }
}

void set_figure(Backing& backing, CUmemPool_attribute which, const void* data) {
  const cuuint64_t value = deref(static_cast<const cuuint64_t*>(data));
  if (which == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    backing.release_threshold = value;
  } else if (which == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH && value == 0) {
    backing.reserved_high = backing.reserved;
  } else {
    require(which == CU_MEMPOOL_ATTR_USED_MEM_HIGH && value == 0);
    backing.used_high = backing.used;
  }
}

CUmemPool_attribute as_pool_attribute(CUgraphMem_attribute which) {
  switch (which) {
    case CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT: return CU_MEMPOOL_ATTR_USED_MEM_CURRENT;
    case CU_GRAPH_MEM_ATTR_USED_MEM_HIGH: return CU_MEMPOOL_ATTR_USED_MEM_HIGH;
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT: return CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT;
    case CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH: return CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH;
    default: fail();
  }
}

}  // namespace

Pool::Pool(const CUmemPoolProps& properties)
    : properties(properties), backing(std::make_shared<Backing>(backing_device(properties))) {
  access[backing->device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

namespace api {

void cuMemAllocAsync(CUdeviceptr* pointer, size_t size, CUstream handle) {
  CUdeviceptr& result = deref(pointer);
  Stream& stream = stream_for_work(handle);
  result = allocate(*pools_of(stream.device().ordinal).current, size, stream);
}

void cuMemAllocFromPoolAsync(CUdeviceptr* pointer, size_t size, CUmemoryPool pool,
                             CUstream stream) {
  CUdeviceptr& result = deref(pointer);
  result = allocate(pool_at(pool), size, stream_for_work(stream));
}

void cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  Stream& stream = stream_for_work(handle);
  if (address == 0) return;
  if (!stream.capture) return free_block(freeable_block(address));
  auto node = operation(CU_GRAPH_NODE_TYPE_MEM_FREE);
  node.free.dptr = address;
  submit(stream, node);
}

void cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* given) {
  const CUmemPoolProps& properties = deref(given);
  require(properties.handleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
          CUDA_ERROR_NOT_SUPPORTED);
  require(!properties.handleTypes || (properties.location.type != CU_MEM_LOCATION_TYPE_HOST &&
                                      properties.allocType == CU_MEM_ALLOCATION_TYPE_PINNED));
  create<Pool>(pool, nullptr, properties);
}

void cuMemPoolDestroy(CUmemoryPool handle) {
  Pool& pool = pool_at(handle);
  require(!pool.is_default);
  for (auto& [place, choice] : global<Choices>()) {
    if (choice.current == &pool) choice.current = choice.standard;
  }
  destroy(pool);
}

void cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  deref(pool) = pools_of(device).standard->as<CUmemoryPool>();
}

void cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  deref(pool) = pools_of(device).current->as<CUmemoryPool>();
}

void cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  choose(pools_of(device), pool_at(pool));
}

void cuMemGetDefaultMemPool(CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  deref(pool) = pools_at(deref(location), type).standard->as<CUmemoryPool>();
}

void cuMemGetMemPool(CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  deref(pool) = pools_at(deref(location), type).current->as<CUmemoryPool>();
}

void cuMemSetMemPool(CUmemLocation* location, CUmemAllocationType type, CUmemoryPool pool) {
  choose(pools_at(deref(location), type), pool_at(pool));
}

void cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) { pool_at(pool).backing->trim(keep); }

void cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute which, void* value) {
  Pool& pool = pool_at(handle);
  refuse_unsafe_call();
  if (is_policy(which)) {
    deref(static_cast<int*>(value)) = pool.reuse_policies.try_emplace(which, 1).first->second;
  } else {
    deref(static_cast<cuuint64_t*>(value)) = figure(*pool.backing, which);
  }
}

void cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute which, void* value) {
  Pool& pool = pool_at(handle);
  if (!is_policy(which)) return set_figure(*pool.backing, which, value);
  pool.reuse_policies[which] = deref(static_cast<int*>(value));
}

void cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc* list, size_t count) {
  Pool& pool = pool_at(handle);
  for (const CUmemAccessDesc& entry : std::span(&deref(list), count)) {
    const Device* device = device_at(entry.location);
    const Device* home = pool.backing->device;
    require(device != home || entry.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
            CUDA_ERROR_INVALID_DEVICE);
    require(!home || device == home || (device && are_peers(*device, *home)),
            CUDA_ERROR_INVALID_DEVICE);
    pool.access[device] = entry.flags;
  }
}

void cuMemPoolGetAccess(CUmemAccess_flags* flags, CUmemoryPool pool, CUmemLocation* location) {
  deref(flags) = pool_at(pool).access[device_at(deref(location))];
}

void cuDeviceGraphMemTrim(CUdevice device) { graph_backing(&device_at(device))->trim(0); }

void cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute which, void* value) {
  deref(static_cast<cuuint64_t*>(value)) =
      figure(*graph_backing(&device_at(device)), as_pool_attribute(which));
}

void cuDeviceSetGraphMemAttribute(CUdevice device, CUgraphMem_attribute which, void* value) {
  set_figure(*graph_backing(&device_at(device)), as_pool_attribute(which), value);
}

}  // namespace api
}  // namespace sim

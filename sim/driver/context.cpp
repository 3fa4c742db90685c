#include "sim/driver/context.h"

#include "sim/driver/block.h"
#include "sim/driver/record.h"
#include "sim/driver/stream.h"

namespace sim {
namespace {

constexpr size_t first_stack_size = 1024;
constexpr size_t largest_stack_size = size_t{512} * 1024;

// For each thread that has any, the contexts underneath its current one.
struct Covered : std::map<uint64_t, std::vector<Context*>> {};

void push(Context& context) {
  Thread& thread = this_thread();
  if (thread.context) global<Covered>()[thread.id].push_back(thread.context);
  thread.context = &context;
}

Context* pop() {
  Thread& thread = this_thread();
  Context* top = std::exchange(thread.context, nullptr);
  auto& covered = global<Covered>();
  if (const auto found = covered.find(thread.id); found != covered.end()) {
    thread.context = found->second.back();
    found->second.pop_back();
    if (found->second.empty()) covered.erase(found);
  }
  return top;
}

// A primary context may be made current while it is inactive; a destroyed one may not.
Context& bindable(CUcontext handle) {
  Context& context = get<Context>(handle, CUDA_ERROR_INVALID_CONTEXT);
  require(context.active || context.primary(), CUDA_ERROR_INVALID_CONTEXT);
  return context;
}

void require_room(Device& device) {
  // Checked apart from Room, since a context that does not fit is not a failed allocation.
  require(device.make_room(device.profile->context_bytes()), CUDA_ERROR_OUT_OF_MEMORY);
}

void activate(Context& context) {
  require_room(context.device);
  context.state.room = Room(context.device, context.device.profile->context_bytes());
  context.state.limits = {{CU_LIMIT_STACK_SIZE, first_stack_size},
                          {CU_LIMIT_PRINTF_FIFO_SIZE, MiB},
                          {CU_LIMIT_MALLOC_HEAP_SIZE, 8 * MiB},
                          {CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH, 2},
                          {CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT, 2048},
                          {CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 64},
                          {CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 0}};
  record_contexts(++context.device.contexts);
  context.id = next_id();
  context.active = true;
}

void tear_down(Context& context) {
  destroy_objects_of(context);
  free_blocks_of(context);
  context.state = {};
  if (std::exchange(context.active, false)) --context.device.contexts;
}

void destroy_created(Context& context) {
  require(!context.primary(), CUDA_ERROR_INVALID_CONTEXT);
  tear_down(context);
  if (this_thread().context == &context) pop();
}

Context& primary_of(CUdevice ordinal) {
  Device& device = device_at(ordinal);
  if (!device.primary) device.primary = new Context(device);
  return *device.primary;
}

unsigned checked_flags(unsigned flags) {
  require((flags & ~CU_CTX_FLAGS_MASK) == 0);
  return flags;
}

size_t& limit(CUlimit which) {
  auto& limits = current_context().state.limits;
  require(limits.contains(which), CUDA_ERROR_UNSUPPORTED_LIMIT);
  return limits[which];
}

// A context has a stack for each thread that the card can run at once.
void resize_stacks(Context& context, size_t size) {
  require(size <= largest_stack_size);
  Device& device = context.device;
  const size_t threads =
      static_cast<size_t>(device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)) *
      device.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  const auto added_by = [&](size_t stack) {
    return footprint(threads * (std::max(stack, first_stack_size) - first_stack_size));
  };
  const size_t before = added_by(limit(CU_LIMIT_STACK_SIZE));
  const size_t after = added_by(size);
  require(after <= before || device.make_room(after - before), CUDA_ERROR_OUT_OF_MEMORY);
  context.state.larger_stacks = {};
  context.state.larger_stacks = Room(device, after);
  record_larger_stacks(after);
}

}  // namespace

Context& current_context() {
  Context* context = this_thread().context;
  if (!context) fail(CUDA_ERROR_INVALID_CONTEXT);
  require(context->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return *context;
}

Context& context_at(CUcontext handle) {
  Context& context = bindable(handle);
  require(context.active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

Context& context_or_current(CUcontext handle) {
  return handle ? context_at(handle) : current_context();
}

namespace api {

void cuCtxCreate_v2(CUcontext* handle, unsigned flags, CUdevice ordinal) {
  Device& device = device_at(ordinal);
  checked_flags(flags);
  require_room(device);
  Context& context = create<Context>(handle, nullptr, device);
  context.flags = flags;
  context.references = 1;
  activate(context);
  push(context);
}

void cuCtxCreate_v3(CUcontext* handle, CUexecAffinityParam* affinity, int count, unsigned flags,
                    CUdevice device) {
  require(!affinity || count == 0, CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY);
  api::cuCtxCreate_v2(handle, flags, device);
}

void cuCtxCreate_v4(CUcontext* handle, CUctxCreateParams* params, unsigned flags, CUdevice device) {
  const CUctxCreateParams given = params ? *params : CUctxCreateParams{};
  require(!given.cigParams, CUDA_ERROR_NOT_SUPPORTED);
  api::cuCtxCreate_v3(handle, given.execAffinityParams, given.numExecAffinityParams, flags, device);
}

void cuCtxDestroy_v2(CUcontext context) {
  require(context);
  destroy_created(bindable(context));
}

void cuCtxAttach(CUcontext* handle, unsigned flags) {
  Context& context = current_context();
  require(flags == 0);
  deref(handle) = context.as<CUcontext>();
  if (!context.primary()) ++context.references;
}

void cuCtxDetach(CUcontext handle) {
  Context& context = context_at(handle);
  require(&context == this_thread().context, CUDA_ERROR_INVALID_CONTEXT);
  if (!context.primary() && --context.references == 0) destroy_created(context);
}

void cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  CUcontext& result = deref(handle);
  Context& context = primary_of(device);
  if (!context.active) activate(context);
  ++context.references;
  result = context.as<CUcontext>();
}

void cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  Context& context = primary_of(device);
  require(context.references > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--context.references == 0) tear_down(context);
}

// The references stay, and the next retain makes the context usable again.
void cuDevicePrimaryCtxReset_v2(CUdevice device) {
  tear_down(primary_of(device));
  primary_of(device).flags = 0;
}

void cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  primary_of(device).flags = checked_flags(flags);
}

void cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  deref(flags) = primary_of(device).flags;
  deref(active) = primary_of(device).active;
}

void cuCtxPushCurrent_v2(CUcontext context) {
  require(context);
  push(bindable(context));
}

void cuCtxPopCurrent_v2(CUcontext* context) {
  require(this_thread().context, CUDA_ERROR_INVALID_CONTEXT);
  give(context, pop()->as<CUcontext>());
}

void cuCtxSetCurrent(CUcontext context) {
  if (context) {
    this_thread().context = &bindable(context);
  } else {
    pop();
  }
}

void cuCtxGetCurrent(CUcontext* handle) {
  Context* context = this_thread().context;
  deref(handle) = context ? context->as<CUcontext>() : nullptr;
}

void cuCtxGetDevice(CUdevice* device) { deref(device) = current_context().device.ordinal; }

void cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  deref(device) = context_or_current(context).device.ordinal;
}

void cuCtxGetFlags(unsigned* flags) { deref(flags) = current_context().flags; }

void cuCtxSetFlags(unsigned flags) { current_context().flags = checked_flags(flags); }

void cuCtxGetId(CUcontext context, unsigned long long* id) {
  deref(id) = context_or_current(context).id;
}

void cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  context_or_current(context);
  deref(version) = 3020;  // the last version that changed the context ABI
}

void cuCtxSynchronize() { synchronize(current_context()); }

void cuCtxSynchronize_v2(CUcontext context) { synchronize(context_or_current(context)); }

void cuCtxSetLimit(CUlimit which, size_t value) {
  if (which == CU_LIMIT_STACK_SIZE) resize_stacks(current_context(), value);
  limit(which) = value;
}

void cuCtxGetLimit(size_t* value, CUlimit which) { deref(value) = limit(which); }

void cuCtxGetCacheConfig(CUfunc_cache* config) {
  deref(config) = current_context().state.cache_config;
}

void cuCtxSetCacheConfig(CUfunc_cache config) { current_context().state.cache_config = config; }

// The bank size is fixed on every simulated card, so setting it has no effect.
void cuCtxGetSharedMemConfig(CUsharedconfig* config) {
  current_context();
  deref(config) = CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE;
}

void cuCtxSetSharedMemConfig(CUsharedconfig) { current_context(); }

void cuCtxResetPersistingL2Cache() { current_context(); }

void cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  current_context();
  give(least, 0);
  give(greatest, greatest_priority);
}

void cuCtxEnablePeerAccess(CUcontext handle, unsigned flags) {
  Context& context = current_context();
  const Context& peer = context_at(handle);
  require(flags == 0);
  require(are_peers(context.device, peer.device), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  require(context.state.peers.insert(peer.id).second, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
}

void cuCtxDisablePeerAccess(CUcontext peer) {
  require(current_context().state.peers.erase(context_at(peer).id),
          CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
}

}  // namespace api
}  // namespace sim

#include "shim/hooks/pool_reserve.h"

#include "shim/hooks/hook.h"
#include "shim/hooks/whereabouts.h"

namespace gpumem::shim {
namespace {

constinit thread_local bool holding = false;

template <class Work>
void with_pool_lock(Process& process, Work work) {
  // A signal handler may have interrupted this very thread.
  if (holding || holding_lock) return;
  holding = true;
  pthread_mutex_lock(&process.pool_lock);
  work();
  pthread_mutex_unlock(&process.pool_lock);
  holding = false;
}

uint64_t ask_reserve(Process& process, format::Account device) {
  const auto ordinal = static_cast<CUdevice>(device);
  // cuMemAllocAsync uses this pool without the program ever naming it.
  CUmemoryPool usual = nullptr;
  if (driver.cuDeviceGetDefaultMemPool(&usual, ordinal) != CUDA_SUCCESS)
    return format::kUnknownBytes;
  Vec<CUmemoryPool> pools;
  bool known = pools.push(usual);
  with_lock(process, [&](Process&) {
    process.handles.pool_accounts.for_each([&](uint64_t pool, format::Account account) {
      if (account == device && pool != key_of(usual))
        known &= pools.push(reinterpret_cast<CUmemoryPool>(pool));
    });
  });

  cuuint64_t total = 0;
  known &= driver.cuDeviceGetGraphMemAttribute(ordinal, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
                                               &total) == CUDA_SUCCESS;
  for (CUmemoryPool pool : pools) {
    cuuint64_t bytes = 0;
    known &= driver.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes) ==
             CUDA_SUCCESS;
    total += bytes;
  }
  return known ? total : format::kUnknownBytes;
}

// A pool lets go of what is over its threshold when the program synchronises.
CUresult shrink_pools(auto real, auto... arguments) {
  const CUresult result = real(arguments...);
  refresh_pool_reserves();
  return result;
}

CUresult destroy_pool(auto real, CUmemoryPool pool) {
  Process* process = existing_process();
  if (process == nullptr) return real(pool);
  std::optional<format::Account> account;
  with_pool_lock(*process, [&] {
    with_lock(*process, [&](Process&) {
      if (const auto* known = process->handles.pool_accounts.find(key_of(pool))) account = *known;
      process->handles.pool_accounts.erase(key_of(pool));
    });
  });
  const CUresult result = real(pool);
  if (result != CUDA_SUCCESS && account) {
    with_lock(*process, [&](Process&) {
      process->note(process->handles.pool_accounts, key_of(pool), *account);
    });
  }
  refresh_pool_reserves();
  return result;
}

}  // namespace

void ask_pool_reserves(Process& process, uint64_t devices) {
  with_pool_lock(process, [&] {
    process.pool_devices |= devices;
    for (; devices != 0; devices &= devices - 1) {
      const format::Account device = std::countr_zero(devices);
      process.recorder.live().details[device].pool_reserved =
          process.captures > 0 ? format::kUnknownBytes : ask_reserve(process, device);
    }
  });
}

void wait_for_pool_queries(Process& process) {
  with_pool_lock(process, [] {});
}

}  // namespace gpumem::shim

GPUMEM_POOL_RESERVE_HOOKS(GPUMEM_DEFINE_HOOK)

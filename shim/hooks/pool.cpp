// The stream-ordered allocator. We count what the program asked for, when it asked; what a pool
// keeps in reserve is not the program's.
#include "shim/hooks/counting.h"

namespace gpumem::shim {
namespace {

CUresult count(const CUdeviceptr* address, size_t size, CUstream stream, auto find_account,
               auto call) {
  const auto describe = [&]() -> std::optional<Request> {
    if (is_capturing(stream)) return std::nullopt;
    return Request{size, {find_account(), format::Kind::pool}};
  };
  return count_allocation(describe, call, enter_block(Space::address, address));
}

CUresult allocate_async(auto real, CUdeviceptr* address, size_t size, CUstream stream) {
  return count(
      address, size, real.stream(stream), [&] { return stream_device(stream); },
      [&] { return real(address, size, stream); });
}

CUresult allocate_from_pool(auto real, CUdeviceptr* address, size_t size, CUmemoryPool pool,
                            CUstream stream) {
  const auto pool_account = [&] {
    format::Account account = kUnknownDevice;
    with_process([&](Process& process) {
      if (const auto* known = process.handles.pool_accounts.find(key_of(pool))) account = *known;
    });
    return account;
  };
  return count(address, size, real.stream(stream), pool_account,
               [&] { return real(address, size, pool, stream); });
}

CUresult free_async(auto real, CUdeviceptr address, CUstream stream) {
  if (is_capturing(real.stream(stream))) return real(address, stream);
  return count_release({Space::address, address}, [&] { return real(address, stream); });
}

void note_pool(CUmemoryPool pool, format::Account account) {
  with_process([&](Process& process) {
    process.note(process.handles.pool_accounts, key_of(pool), account);
  });
}

CUresult create_pool(auto real, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  const CUresult result = real(pool, properties);
  if (result == CUDA_SUCCESS)
    note_pool(*pool, account_at(properties->location, properties->allocType));
  return result;
}

CUresult get_device_pool(auto real, CUmemoryPool* pool, CUdevice device) {
  const CUresult result = real(pool, device);
  if (result == CUDA_SUCCESS) note_pool(*pool, account_of(device));
  return result;
}

CUresult get_location_pool(auto real, CUmemoryPool* pool, CUmemLocation* location,
                           CUmemAllocationType type) {
  const CUresult result = real(pool, location, type);
  if (result == CUDA_SUCCESS) note_pool(*pool, account_at(*location, type));
  return result;
}

}  // namespace
}  // namespace gpumem::shim

GPUMEM_POOL_HOOKS(GPUMEM_DEFINE_HOOK)

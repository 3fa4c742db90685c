// Plain, pitched, managed and pinned memory. All of it belongs to the current context.
#include "shim/hooks/counting.h"

namespace gpumem::shim {
namespace {

using format::Kind;

Request request_in_context(uint64_t size, Kind kind) {
  const Context context = current_context();
  const format::Account account = kind == Kind::managed  ? format::kManaged
                                  : kind == Kind::pinned ? format::kPinned
                                                         : context.device;
  return {size, {account, kind}, context.id};
}

CUresult count(const auto* address, uint64_t size, Kind kind, auto call) {
  return count_allocation([&] { return request_in_context(size, kind); }, call,
                          enter_block(Space::address, address));
}

CUresult allocate_plain(auto real, auto* address, auto size) {
  return count(address, size, Kind::plain, [&] { return real(address, size); });
}

CUresult allocate_pitched(auto real, auto* address, auto* pitch, auto width, auto height,
                          unsigned element_size) {
  const auto area = [&](uint64_t row) {
    uint64_t size = 0;
    return __builtin_mul_overflow(row, height, &size) ? UINT64_MAX : size;
  };
  const auto describe = [&] {
    constexpr uint64_t kUsualPitchUnit = 512;
    Request request = request_in_context(area(width), Kind::pitched);
    request.room = std::max(request.size, area((width + kUsualPitchUnit - 1) & -kUsualPitchUnit));
    return request;
  };
  return count_allocation(
      describe, [&] { return real(address, pitch, width, height, element_size); },
      [&](Ledger& ledger, Request request) {
        request.size = area(*pitch);
        enter_block(Space::address, address)(ledger, request);
      });
}

CUresult allocate_managed(auto real, CUdeviceptr* address, size_t size, unsigned flags) {
  return count(address, size, Kind::managed, [&] { return real(address, size, flags); });
}

CUresult allocate_pinned(auto real, void** address, auto size, auto... flags) {
  return count(address, size, Kind::pinned, [&] { return real(address, size, flags...); });
}

CUresult register_pinned(auto real, void* address, size_t size, unsigned flags) {
  return count(&address, size, Kind::pinned, [&] { return real(address, size, flags); });
}

}  // namespace
}  // namespace gpumem::shim

GPUMEM_MEMORY_HOOKS(GPUMEM_DEFINE_HOOK)

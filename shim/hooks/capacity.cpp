// What the card says of its own size. Under --limit, it is the smaller one's.
#include "shim/hooks/counting.h"

namespace gpumem::shim {
namespace {

template <class Size>
void lower(Size* figure, uint64_t most) {
  if (figure != nullptr) *figure = std::min<uint64_t>(*figure, most);
}

CUresult get_memory_info(auto real, auto* free, auto* total) {
  const CUresult result = real(free, total);
  if (result != CUDA_SUCCESS || !is_limited()) return result;
  const format::Account device = current_context().device;
  return on_success(result, [&](Process& process) {
    const Ledger& ledger = process.ledger;
    lower(total, ledger.limit());
    lower(free, format::is_device(device) ? ledger.room_left(device) : ledger.limit());
  });
}

CUresult get_total_memory(auto real, auto* total, CUdevice device) {
  const CUresult result = real(total, device);
  if (result == CUDA_SUCCESS && is_limited()) lower(total, existing_process()->ledger.limit());
  return result;
}

}  // namespace
}  // namespace gpumem::shim

GPUMEM_CAPACITY_HOOKS(GPUMEM_DEFINE_HOOK)

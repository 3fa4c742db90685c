// docs/calibrate.md has the grounds for each range.
#include <algorithm>

#include "sim/profiles/profiles.h"

namespace sim {
namespace {

SizeRange around(uint64_t size, uint64_t spread) {
  return {size, size - std::min(size, spread), size + spread};
}

}  // namespace

SizeRange Profile::range(Assumed what) const {
  if (const SizeRange& own = given.at(static_cast<size_t>(what)); own.is_given) return own;
  // Twice the workspace that cuBLAS's manual recommends for the architecture.
  const uint64_t handle = architecture.major >= 9 ? mib(64) : mib(8);
  switch (what) {
    case Assumed::capacity: return around(capacity, mib(256));
    case Assumed::context: return around(mib(context_mib), mib(64));
    case Assumed::loaded_code: return {0, 0, mib(400)};
    // cuSOLVER computes through a cuBLAS handle of its own.
    case Assumed::cusolver_handle:
    case Assumed::cublas_handle: return {handle, handle / 2, handle * 2};
    case Assumed::cudnn_handle:
    case Assumed::cusparse_handle: return {0, 0, handle};
    case Assumed::cudnn_workspace: return {100, 0, 200};
    case Assumed::cufft_workspace: return {100, 100, 800};
    default: return {100, 50, 200};
  }
}

}  // namespace sim

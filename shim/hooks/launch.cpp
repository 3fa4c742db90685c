// Kernel launches, each on its stream's device, and functions that a stream runs on the host.
#include "shim/hooks/hook.h"
#include "shim/hooks/launch_count.h"
#include "shim/hooks/placing.h"
#include "shim/hooks/uses.h"

namespace gpumem::shim {
namespace {

Shape shape_of(const auto& launch) {
  return {{launch.gridDimX, launch.gridDimY, launch.gridDimZ},
          {launch.blockDimX, launch.blockDimY, launch.blockDimZ}};
}

CUresult with_uses(CUresult result, CUfunction function, void** arguments, void** extra = nullptr) {
  if (is_advised(result)) [[unlikely]]
    note_launch_uses(function, arguments, extra);
  return result;
}

// Flattened, since the linker's allowance for inlining runs out before it comes to these two.
[[gnu::flatten]] CUresult launch_kernel(auto real, CUfunction function, unsigned grid_x,
                                        unsigned grid_y, unsigned grid_z, unsigned block_x,
                                        unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                        CUstream stream, auto... parameters) {
  const CUresult result = real(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                               shared_bytes, stream, parameters...);
  if (result == CUDA_SUCCESS) {
    count_launch(function, real.stream(stream),
                 [&] { return Shape{{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}}; });
  }
  return with_uses(result, function, parameters...);
}

[[gnu::flatten]] CUresult launch_configured(auto real, const CUlaunchConfig* config,
                                            CUfunction function, auto... parameters) {
  const CUresult result = real(config, function, parameters...);
  if (result == CUDA_SUCCESS) {
    count_launch(function, real.stream(config->hStream), [&] { return shape_of(*config); });
  }
  return with_uses(result, function, parameters...);
}

CUresult launch_on_devices(auto real, CUDA_LAUNCH_PARAMS* launches, unsigned count,
                           unsigned flags) {
  const CUresult result = real(launches, count, flags);
  if (result != CUDA_SUCCESS) return result;
  for (const CUDA_LAUNCH_PARAMS& launch : std::span(launches, count)) {
    count_launch(launch.function, launch.hStream, [&] { return shape_of(launch); });
    with_uses(result, launch.function, launch.kernelParams);
  }
  return result;
}

// These calls do not give the block's shape.
CUresult count_legacy(CUresult result, CUfunction function, CUstream stream, unsigned width = 1,
                      unsigned height = 1) {
  if (result == CUDA_SUCCESS)
    count_launch(function, stream, [&] { return Shape{{width, height, 1}, {}}; });
  return with_uses(result, function, nullptr);
}

CUresult launch_legacy(auto real, CUfunction function, auto... grid) {
  return count_legacy(real(function, grid...), function, nullptr, grid...);
}

CUresult launch_legacy_async(auto real, CUfunction function, int width, int height,
                             CUstream stream) {
  return count_legacy(real(function, width, height, stream), function, stream, width, height);
}

CUresult launch_on_host(auto real, CUstream stream, auto... rest) {
  const CUresult result = real(stream, rest...);
  if (is_placed(result, real.stream(stream))) {
    place({.operation = format::Operation::host_function, .device = format::kHost},
          real.stream(stream));
  }
  return result;
}

}  // namespace
}  // namespace gpumem::shim

GPUMEM_LAUNCH_HOOKS(GPUMEM_DEFINE_HOOK)
GPUMEM_HOST_FUNCTION_HOOKS(GPUMEM_DEFINE_HOOK)

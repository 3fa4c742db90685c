#include "sim/driver/past_oom.h"

#include <algorithm>
#include <cstdlib>

#include "sim/driver/source_lines.h"
#include "sim/driver/stream.h"

namespace sim {
namespace {

bool is_asked_by_a_pool() {
  if (std::getenv("PYTORCH_NO_CUDA_MEMORY_CACHING")) return false;
  return std::ranges::any_of(calls_in_progress(), [](const CodeAddress& call) {
    return call.first.ends_with("/libc10_cuda.so") ||
           call.first.find("/cupy/cuda/memory.") != std::string::npos;
  });
}

}  // namespace

bool goes_past_oom() {
  static const bool goes = std::getenv("GPUMEM_SIMULATE_PAST_OOM") != nullptr;
  return goes;
}

bool is_first_try_of_a_pool(Device& device) {
  // The second try may take many calls, as when it maps pages, but launches nothing. While a graph
  // is captured there is no second try.
  const uint64_t launches = device.account().launches;
  if (device.is_past_its_end || device.launches_at_refusal == launches || is_any_capturing() ||
      !is_asked_by_a_pool())
    return false;
  device.launches_at_refusal = launches;
  return true;
}

}  // namespace sim

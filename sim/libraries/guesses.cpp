#include "sim/libraries/guesses.h"

#include <algorithm>
#include <atomic>
#include <string>

#include "sim/private_calls.h"
#include "sim/profiles/profiles.h"

namespace sim::libraries {
namespace {

std::atomic<uint64_t>& live_handles(Assumed what, CUdevice device) {
  static std::atomic<uint64_t> counts[assumed_names.size()][max_devices];
  return counts[static_cast<size_t>(what)][device];
}

void add_handle_caveat(Assumed what, const SizeRange& range) {
  const char* library = what == Assumed::cudnn_handle                        ? "cuDNN"
                        : what == Assumed::cusparse_handle                   ? "cuSPARSE"
                        : what == Assumed::cusolver_handle && range.is_given ? "cuSOLVER"
                                                                             : "cuBLAS";
  const std::string size = range.size % MiB == 0 ? std::to_string(range.size / MiB) + " MiB"
                                                 : std::to_string(range.size) + " bytes";
  add_caveat((std::string("The memory that ") + library + " takes for itself " +
              (range.is_given ? "is the profile's: " : "was guessed: ") + size + " a handle.")
                 .c_str());
}

}  // namespace

SizeRange range_of(Assumed what) {
  SizeRange range;
  if (!gpumem_sim_range || !gpumem_sim_range(what, &range)) fail(Outcome::cuda_failed);
  return range;
}

size_t guessed_bytes(Assumed what, size_t by_rule, size_t ceiling) {
  const SizeRange percent = range_of(what);
  const auto share = [&](uint64_t part) {
    const unsigned __int128 bytes = (static_cast<unsigned __int128>(by_rule) * part + 99) / 100;
    if (bytes > SIZE_MAX / 2 && part == percent.size) fail(Outcome::bad_size);
    return static_cast<uint64_t>(std::min<unsigned __int128>(bytes, SIZE_MAX / 64));
  };
  const uint64_t size = percent.size == 100 ? by_rule : share(percent.size);
  const uint64_t most = std::min(share(percent.most), percent.is_given ? SIZE_MAX : ceiling);
  gpumem_sim_assume(what, {size, share(percent.least), std::max(size, most)});
  return size;
}

HandleMemory::HandleMemory(Assumed what) : what_(what) {
  const SizeRange one = range_of(what);
  if (one.size > 0) {
    use_device();
    add_handle_caveat(what, one);
    memory_.emplace(one.size);
  }
  // Without a context it stays the first device, which the runtime would choose.
  DRIVER(cuCtxGetDevice)(&device_);
  const uint64_t count = ++live_handles(what, device_);
  gpumem_sim_assume(what, {count * one.size, count * one.least, count * one.most});
}

HandleMemory::~HandleMemory() { --live_handles(what_, device_); }

}  // namespace sim::libraries

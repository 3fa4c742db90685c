// The start of a process's use of the driver.
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "sim/driver/device.h"
#include "sim/driver/record.h"
#include "sim/driver/uploads.h"
#include "sim/usage/usage.h"

namespace sim {
namespace {

// The card that one entry of CUDA_VISIBLE_DEVICES names: an index or a unique start of a UUID.
std::optional<int> card_named(std::string_view entry, const Machine& machine) {
  while (entry.starts_with(' ')) entry.remove_prefix(1);
  if (entry.starts_with("GPU-")) {
    std::optional<int> match;
    for (int i = 0; i < machine.count; ++i) {
      if (!uuid_text(uuid_of(*machine.profile, i)).starts_with(entry)) continue;
      if (match) return std::nullopt;
      match = i;
    }
    return match;
  }
  int index = -1;
  std::from_chars(entry.data(), entry.data() + entry.size(), index);
  return index >= 0 && index < machine.count ? std::optional(index) : std::nullopt;
}

std::vector<int> visible_cards(const Machine& machine) {
  std::vector<int> cards;
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!variable) {
    for (int i = 0; i < machine.count; ++i) cards.push_back(i);
    return cards;
  }
  for (std::string_view rest = variable; !rest.empty();) {
    const size_t comma = std::min(rest.find(','), rest.size());
    const auto card = card_named(rest.substr(0, comma), machine);
    if (!card) break;
    require(std::ranges::count(cards, *card) == 0, CUDA_ERROR_INVALID_DEVICE);
    cards.push_back(*card);
    rest.remove_prefix(std::min(comma + 1, rest.size()));
  }
  return cards;
}

void initialize(unsigned flags) {
  require(flags == 0);
  if (phase() == Phase::initialized) return;
  const auto& machine = configuration().machine;
  if (!machine) {
    static bool told = false;
    if (!std::exchange(told, true)) {
      dprintf(STDERR_FILENO, "gpumem: GPUMEM_SIMULATE: %s\n", configuration().problem.c_str());
    }
    fail(CUDA_ERROR_NO_DEVICE);
  }
  record_first_use();
  require(phase() != Phase::forked, CUDA_ERROR_NOT_INITIALIZED);
  const std::vector<int> cards = visible_cards(*machine);
  require(!cards.empty(), CUDA_ERROR_NO_DEVICE);
  auto& devices = global<VisibleDevices>();
  for (const int card : cards) {
    devices.push_back({static_cast<CUdevice>(devices.size()), card, machine->profile});
  }
  begin_publishing(*machine->profile);
  mark_initialized();
}

bool pytorch_is_loaded() {
  const auto is_its_pool = [](dl_phdr_info* object, size_t, void*) -> int {
    return std::string_view(object->dlpi_name).ends_with("/libc10_cuda.so");
  };
  return dl_iterate_phdr(is_its_pool, nullptr) != 0;
}

// The file that holds the code at `address`.
void find_file(void* address, char (&path)[PATH_MAX]) {
  Dl_info info{};
  link_map* object = nullptr;
  const char* name = "unknown";
  if (dladdr1(address, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP)) {
    name = *object->l_name ? object->l_name : "/proc/self/exe";
  }
  if (!realpath(name, path)) std::snprintf(path, sizeof path, "%s", name);
}

}  // namespace
}  // namespace sim

extern "C" {

CUresult cuInit(unsigned flags) {
  const bool pytorch = sim::pytorch_is_loaded();  // outside our lock, as below
  return sim::locked([&] {
    sim::initialize(flags);
    if (pytorch) sim::distrust_uploads();
  });
}

// NVIDIA's own libraries want undocumented tables here, which the simulator does not imitate.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  char caller[PATH_MAX];
  // Outside our lock: a library's constructor holds the loader's lock when it calls us.
  sim::find_file(__builtin_return_address(0), caller);
  const bool is_stripped = gpumem_guard_is_stripped && gpumem_guard_is_stripped(caller);
  sim::locked([&] { sim::record_private_table_caller(caller, is_stripped); });
  sim::give(table, nullptr);
  return CUDA_ERROR_NOT_SUPPORTED;
}

// With no profiler attached these do nothing on hardware either.
CUresult cuProfilerStart() {
  return sim::enter(CU_STREAM_LEGACY, [] {});
}

CUresult cuProfilerStop() {
  return sim::enter(CU_STREAM_LEGACY, [] {});
}

// The simulator logs nothing, so a callback is never called. These work before cuInit.
CUresult cuLogsRegisterCallback(CUlogsCallback callback, void*, CUlogsCallbackHandle* handle) {
  sim::give(handle, reinterpret_cast<CUlogsCallbackHandle>(callback));
  return callback ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  return handle ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// The built-in cards' names, between spaces.
const char* gpumem_sim_cards() {
  static const std::string keys = [] {
    std::string all;
    for (const sim::Profile& card : sim::built_in_profiles()) all.append(card.key).append(" ");
    return all;
  }();
  return keys.c_str();
}

// 0 if `spec` is a good GPU[xN]; else `message` gets one line that says why not.
int gpumem_sim_check(const char* spec, char* message, size_t size) noexcept try {
  std::string problem;
  const bool good = sim::parse_machine(spec ? spec : "", problem).has_value();
  if (message) std::snprintf(message, size, "%s", problem.c_str());
  return good ? 0 : 1;
} catch (const std::exception&) {
  if (message) std::snprintf(message, size, "out of memory");
  return 1;
}

}  // extern "C"

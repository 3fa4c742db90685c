#include "shim/stacks/makers.h"

#include <dlfcn.h>

#include "shim/base/guest.h"
#include "shim/loader/loaded_object.h"

namespace gpumem::shim {
namespace {

using format::Maker;

// From the driver out to a framework, through the deepest of NVIDIA's libraries.
constexpr size_t kFramesJudged = 48;
constexpr size_t kMostMakingsCached = 4096;

constexpr uint8_t kAnyMemory = Making::kDevice | Making::kManaged | Making::kPinned;

// A framework keeps their handles and plans for the next time, and gives the program no way to
// destroy them. Not so NCCL's communicators.
constexpr std::string_view kMathLibraries[] = {"cublas",   "cudnn",    "cufft",
                                               "cusolver", "cusparse", "curand"};

constinit std::atomic<bool> found_maker = false;

std::string_view file_of(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

const FrameworkLibrary* framework_of(std::string_view path) {
  const std::string_view file = file_of(path);
  path.remove_suffix(file.size());
#define GPUMEM_LIBRARIES(name, number, grows) name##_libraries,
  for (const FrameworkLibraries libraries : {GPUMEM_FRAMEWORKS(GPUMEM_LIBRARIES)}) {
    for (const FrameworkLibrary& library : libraries) {
      if (file.starts_with(library.file) && path.ends_with(library.folder)) return &library;
    }
  }
#undef GPUMEM_LIBRARIES
  return nullptr;
}

bool only_passes_on(std::string_view path) {
  const std::string_view file = file_of(path);
  return file.starts_with("libcuda.so") || file.starts_with("libcudart") ||
         path.find("/cupy_backends/") != path.npos;
}

bool names_math_library(std::string_view name) {
  if (name.starts_with("lib")) name.remove_prefix(3);
  return std::ranges::any_of(kMathLibraries,
                             [&](std::string_view library) { return name.starts_with(library); });
}

// By its function too, since a library may be linked into one of another name.
bool is_in_math_library(const void* call) {
  if (names_math_library(file_of(object_at(call).name()))) return true;
  Dl_info symbol{};
  return dladdr(call, &symbol) != 0 && symbol.dli_sname != nullptr &&
         names_math_library(symbol.dli_sname);
}

Making nearest_making(std::span<void* const> frames) {
  const void* callee = nullptr;  // the nearest frame further in that is not a runtime's
  for (const void* frame : frames) {
    const void* call = static_cast<const char*>(frame) - 1;
    const Object object = object_at(call);
    if (object.contains(&found_maker) || only_passes_on(object.name())) continue;
    if (const FrameworkLibrary* framework = framework_of(object.name())) {
      if (callee == nullptr && framework->maker != Maker::none)
        return {framework->maker, framework->keeps};
      if (callee != nullptr && is_in_math_library(callee)) return {Maker::none, kAnyMemory};
      if (framework->has_pool) return {framework->maker, 0};
    }
    callee = call;
  }
  return {};
}

bool grows_a_pool(const void* frame) {
  const void* call = static_cast<const char*>(frame) - 1;
  const FrameworkLibrary* framework = framework_of(object_at(call).name());
  if (framework == nullptr) return false;
  return std::ranges::any_of(framework->growers, [&](std::string_view part) {
    Dl_info symbol{};
    return part.empty() || (dladdr(call, &symbol) != 0 && symbol.dli_sname != nullptr &&
                            std::string_view(symbol.dli_sname).find(part) != part.npos);
  });
}

std::string_view judged_part(const Trace& trace) {
  return {trace.bytes().data(), std::min(trace.size, kFramesJudged) * sizeof(void*)};
}

}  // namespace

bool has_makers() { return found_maker.load(std::memory_order_relaxed); }

bool look_for_makers() {
  // Of the objects that had been loaded at the last look.
  static constinit std::atomic<uint64_t> loads_seen = 0;
  uint64_t loads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* result) {
        *static_cast<uint64_t*>(result) = info->dlpi_adds;
        if (info->dlpi_adds == loads_seen) return 1;
        if (framework_of(Object(*info).name()) != nullptr) found_maker = true;
        return 0;
      },
      &loads);
  if (loads != loads_seen) loads_seen = loads;
  return found_maker;
}

Making find_making(const Trace& trace) {
  const KeepThreadState keep_thread_state;
  const std::span frames(trace.frames, std::min(trace.size, kFramesJudged));
  Making making = nearest_making(frames);
  making.is_for_a_pool = std::ranges::any_of(frames, grows_a_pool);
  return making;
}

void MakingCache::clear() {
  traces_ = {};
  makings_.truncate(0);
}

std::optional<Making> MakingCache::find(const Trace& trace, uint64_t closings) {
  if (std::exchange(closings_, closings) != closings) clear();
  const std::optional<uint32_t> number = traces_.find(judged_part(trace));
  return number ? std::optional(makings_[*number]) : std::nullopt;
}

void MakingCache::remember(const Trace& trace, Making making) {
  if (makings_.size() == kMostMakingsCached) clear();
  if (!makings_.push(making)) return;
  const auto interned = traces_.intern(judged_part(trace));
  if (!interned || !interned->added) makings_.truncate(makings_.size() - 1);
}

}  // namespace gpumem::shim

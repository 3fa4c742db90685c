#include "analyzer/compare/parting.h"

#include "analyzer/report/vendor.h"

namespace gpumem::compare {
namespace {

// What gpumem does not count. On a GPU it takes NVML to know.
std::optional<uint64_t> uncounted(const report::Report& report, const report::Device& device) {
  if (report.simulated) return report.simulated->context;
  for (const report::Untracked& rest :
       report.nvidia_smi.value_or(std::vector<report::Untracked>())) {
    if (rest.device == device.device && rest.host == device.host && rest.remainder)
      return *rest.remainder / std::max<uint64_t>(rest.processes.value_or(1), 1);
  }
  return std::nullopt;
}

Pair pair_of(std::optional<uint64_t> before, std::optional<uint64_t> after) {
  Pair pair;
  if (before) pair.before = static_cast<int64_t>(*before);
  if (after) pair.after = static_cast<int64_t>(*after);
  return pair;
}

}  // namespace

std::vector<PartDiff> parts_of(const report::Report& before, const report::Device& old,
                               const report::Report& after, const report::Device& now) {
  std::vector<PartDiff> parts{
      {"capacity", pair_of(old.capacity, now.capacity)},
      {"context and loaded code", pair_of(uncounted(before, old), uncounted(after, now))}};
  if (!old.detail || !now.detail) return parts;
  auto earlier = report::vendor_bytes(old.detail->at_peak);
  auto later = report::vendor_bytes(now.detail->at_peak);
  for (const auto& [library, bytes] : earlier) later.try_emplace(library, 0);
  uint64_t old_rest = old.peak;
  uint64_t new_rest = now.peak;
  for (const auto& [library, bytes] : later) {
    parts.push_back({library, pair_of(earlier[library], bytes)});
    old_rest -= earlier[library];
    new_rest -= bytes;
  }
  parts.push_back({"the program and its pools", pair_of(old_rest, new_rest)});
  return parts;
}

}  // namespace gpumem::compare

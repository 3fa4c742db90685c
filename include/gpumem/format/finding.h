// The kinds of finding. Captures and reports store their names, so a name never changes and the
// order means nothing. docs/report.md says what each means.
#pragma once

#include <cstdint>
#include <string_view>

#define GPUMEM_FINDINGS(X) \
  X(checkpoint_kept)       \
  X(device_renumbered)     \
  X(doubtful_steps)        \
  X(driver_error)          \
  X(growth_outside_pool)   \
  X(held_elsewhere)        \
  X(layers_incomplete)     \
  X(left_out)              \
  X(many_failures)         \
  X(needs_unknown)         \
  X(no_advice)             \
  X(no_layers)             \
  X(no_live_counters)      \
  X(no_nvml)               \
  X(no_python_stacks)      \
  X(no_room_for_context)   \
  X(no_stacks)             \
  X(no_symbols)            \
  X(nvtx_off)              \
  X(over_limit)            \
  X(peak_may_be_higher)    \
  X(placement_not_printed) \
  X(pool_refused)          \
  X(pool_report_ignored)   \
  X(pool_totals_only)      \
  X(pool_unseen)           \
  X(preallocated)          \
  X(rank_failed)           \
  X(snapshot)              \
  X(steps_not_reached)     \
  X(steps_not_watched)     \
  X(still_running)         \
  X(stray_context)         \
  X(thinned)               \
  X(too_many_scopes)       \
  X(too_many_sites)        \
  X(unbalanced_scopes)     \
  X(unimplemented_call)    \
  X(untidy)

namespace gpumem::format {

enum class FindingKind : uint8_t {
#define GPUMEM_ENUMERATOR(name) name,
  GPUMEM_FINDINGS(GPUMEM_ENUMERATOR)
#undef GPUMEM_ENUMERATOR
};

constexpr std::string_view name_of(FindingKind kind) {
#define GPUMEM_NAME(name) #name,
  constexpr std::string_view kNames[] = {GPUMEM_FINDINGS(GPUMEM_NAME)};
#undef GPUMEM_NAME
  return kNames[static_cast<size_t>(kind)];
}

}  // namespace gpumem::format

namespace gpumem {
using format::FindingKind;
}  // namespace gpumem

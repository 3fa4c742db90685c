// What the simulator's other libraries ask of the simulated driver beyond CUDA's API.
#pragma once

#include <cstddef>

namespace sim {

// The lists in a process's record.
enum class Note { unimplemented, caveat, problem, kept_file };

// Puts a call that the caller does not implement into the process's record. The stand-in runtime
// finds it through the driver's resolver.
inline constexpr const char* report_unimplemented_name = "gpumemSimReportUnimplemented";
using ReportUnimplemented = void (*)(const char* function);

}  // namespace sim

// Weak, so that a library can be preloaded beside the driver without linking it.
extern "C" {

[[gnu::weak]] void gpumem_sim_note(sim::Note list, const char* text);

// Moves bytes as a kernel would, on no stream and unseen by profilers. A null `from` gives zeros.
// The result is a CUresult.
[[gnu::weak]] int gpumem_sim_move(void* to, const void* from, size_t size);
}

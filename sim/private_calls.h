// What the simulator's other libraries ask of the simulated driver beyond CUDA's API.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/assumed.h"

namespace sim {

// The lists in a process's record. An assumption is a JSON object, and the others are plain text.
enum class Note { unimplemented, caveat, problem, kept_file, assumption };

// Puts a call that the caller does not implement into the process's record. The stand-in runtime
// finds it through the driver's resolver.
inline constexpr const char* report_unimplemented_name = "gpumemSimReportUnimplemented";
using ReportUnimplemented = void (*)(const char* function);

}  // namespace sim

// Weak, so that a library can be preloaded beside the driver without linking it.
extern "C" {

[[gnu::weak]] void gpumem_sim_note(sim::Note list, const char* text);

// What the card's profile says of a size. False if there is no such card.
[[gnu::weak]] bool gpumem_sim_range(sim::Assumed what, sim::SizeRange* range);

// The process holds that many bytes for it now. The record keeps the largest of each kind.
[[gnu::weak]] void gpumem_sim_assume(sim::Assumed what, const sim::SizeRange& bytes);

// Moves bytes as a kernel would, on no stream and unseen by profilers. A null `from` gives zeros.
// The result is a CUresult.
[[gnu::weak]] int gpumem_sim_move(void* to, const void* from, size_t size);

// The process has a pool that reuses addresses unseen; sim/driver/uploads.h says what follows.
[[gnu::weak]] void gpumem_sim_distrust_uploads();

// The number of kernels that the calling thread has launched, and whose results nobody wrote.
[[gnu::weak]] const uint64_t* gpumem_sim_launches();

// From now on, each integer that the calling thread copies to the host is `count`, unless that is
// negative. That is how a library learns the size of a result that it is about to allocate.
// Meanwhile no rule of --read-back applies to its copies.
[[gnu::weak]] void gpumem_sim_answer(int64_t count);

// Overwrites a result in host memory if the calling line has a --read-back rule, and says whether
// it has. `type` is that of an element, as sim/driver/read_back_rules.h names it.
[[gnu::weak]] bool gpumem_sim_read_back(void* result, size_t size, const char* type);

// The guard's: whether a file lacks the symbols by which it finds a static runtime's functions.
[[gnu::weak]] bool gpumem_guard_is_stripped(const char* path);
}

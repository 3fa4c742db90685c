// The file that each process leaves in the capture folder: what was simulated, what could not be,
// and the books. Every function here needs the lock. A failure to write is never the program's.
#pragma once

#include <cstdint>

#include "sim/private_calls.h"

namespace sim {

// A random number that tells this process from any other, even one with the same id.
uint64_t process_token();

// What may differ on hardware.
enum class Caveat {
  results_read_in_place,
  results_copied_by_graph,
  context_size_assumed,
  shared_contents_differ,
  variables_start_as_zeros,
  variable_size_assumed,
  kernel_resources_assumed,
  times_are_the_hosts,
  large_copies_dropped,
};

void record_first_use();

// So many are active on one device.
void record_contexts(int count);
// A context took so many bytes more than it does at first.
void record_larger_stacks(size_t bytes);
void record_caveat(Caveat caveat);
void record_unimplemented(const char* function);
void record_note(Note list, const char* text);
void record_assumed(Assumed what, const SizeRange& bytes);
void record_private_table_caller(const char* path, bool is_stripped);

// Adds the books as they stand, if this process has a record at all.
void record_books() noexcept;

}  // namespace sim

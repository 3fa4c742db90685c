// Counts the deaths of Python's code objects. While the count stands still, no address of one has
// come to mean another.
#pragma once

#include <cstdint>
#include <optional>

namespace gpumem::shim {

// Puts a function of ours before the destructor of that type. Only the first call does anything.
void count_code_deaths(void* code_type);

// Nothing if they are not being counted, as when another tool has replaced the destructor since.
std::optional<uint64_t> code_deaths();

}  // namespace gpumem::shim

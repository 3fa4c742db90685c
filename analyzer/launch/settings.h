// Checks the options of `gpumem run`, or the variables that stand in for them, and exports those
// that are for the program. Each takes the option as it was typed, and throws if it is bad.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace gpumem::launch {

using Option = std::optional<std::string>;
using Seconds = std::chrono::duration<double>;

void export_max_capture(const Option& size);
void export_limit(const Option& size);
void export_stacks(const Option& choice);
void export_layers(const Option& choice);
void export_step_scope(const Option& name);
void export_memory_growth(const Option& choice);

std::optional<uint64_t> parse_steps(const Option& number);
std::optional<Seconds> parse_timeout(const Option& seconds);

}  // namespace gpumem::launch

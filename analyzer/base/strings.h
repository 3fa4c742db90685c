// Text for people.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpumem {

// Safe for a terminal: control characters, marks that reorder text and invalid UTF-8 are escaped.
std::string printable(std::string_view text);

// 1.50 GiB, 512 B
std::string human_size(uint64_t bytes);
// 88%, or <1%
std::string percent(uint64_t part, uint64_t whole);
// 1,610,612,736
std::string grouped(uint64_t number);
// "1 launch", "2,000 launches"
std::string counted(uint64_t number, std::string_view one, std::string_view many);
// "a", "a and b", "a, b and c"
std::string listed(const std::vector<std::string>& items);
// As it would be typed in a shell.
std::string command_line(const std::vector<std::string>& arguments);

std::string demangled(const std::string& name);
// GPU-xxxxxxxx-xxxx-…, as nvidia-smi prints it.
std::string uuid_text(std::span<const uint8_t, 16> uuid);
std::string hex(std::span<const uint8_t> bytes);
std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);

}  // namespace gpumem

// Text for people.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpumem {

// Safe for a terminal: control characters, marks that reorder text and invalid UTF-8 are escaped.
std::string printable(std::string_view text);

// As it reads back from JSON: what is invalid becomes U+FFFD.
std::string valid_utf8(const std::string& text);

// 1.50 GiB, 512 B
std::string human_size(uint64_t bytes);
// +1.50 GiB, -512 B, 0 B
std::string signed_size(int64_t bytes);
// Two sizes, in bytes if they are so close that they would read much the same.
std::pair<std::string, std::string> both_sizes(uint64_t first, uint64_t second);
// "from 256 to 512 MiB"
std::string from_to(uint64_t before, uint64_t after);
// Why parse_size() refused it, and the remedy.
std::string not_a_size(std::string_view typed);
// 88%, or <1%
std::string percent(uint64_t part, uint64_t whole);
// +12.5%, or under 0.1%; `before` is above 0
std::string percent_change(uint64_t before, uint64_t after);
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
std::string replaced(std::string_view text, std::string_view old, std::string_view with);
std::optional<uint64_t> whole_number(std::string_view text);
// `*` stands for any text and `?` for one byte. Brackets are plain, since names are full of them.
bool matches(std::string_view pattern, std::string_view text);

}  // namespace gpumem

#include "analyzer/base/strings.h"

#include <cxxabi.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>
#include <memory>

#include "gpumem/base/device_name.h"
#include "gpumem/base/printable.h"
#include "gpumem/base/size.h"

namespace gpumem {

std::string printable(std::string_view text) {
  std::string out;
  put_printable(text, [&](std::string_view piece) { out += piece; });
  return out;
}

std::string human_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr const char* kUnits[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const size_t power = (std::bit_width(bytes) - 1) / 10;
  const uint64_t unit = uint64_t{1} << (10 * power);
  const double value = static_cast<double>(bytes) / static_cast<double>(unit);
  // Only an exact figure goes without decimals.
  const int decimals = bytes % unit == 0 ? 0 : value < 10 ? 2 : 1;
  return fmt::format("{:.{}f} {}", value, decimals, kUnits[power - 1]);
}

std::string signed_size(int64_t bytes) {
  const auto size = static_cast<uint64_t>(bytes);
  return bytes == 0 ? "0 B" : bytes > 0 ? "+" + human_size(size) : "-" + human_size(-size);
}

std::pair<std::string, std::string> both_sizes(uint64_t first, uint64_t second) {
  const auto [low, high] = std::minmax(first, second);
  if (low == high || high < 1024 ||
      (high - low > high / 200 && human_size(low) != human_size(high)))
    return {human_size(first), human_size(second)};
  return {grouped(first) + " bytes", grouped(second) + " bytes"};
}

std::string from_to(uint64_t before, uint64_t after) {
  auto [first, second] = both_sizes(before, after);
  const size_t space = first.find(' ');
  if (before == 0 || second.ends_with(first.substr(space))) first.resize(space);
  return fmt::format("from {} to {}", first, second);
}

std::string not_a_size(std::string_view typed) {
  const bool comma = typed.find(',') != std::string_view::npos;
  return fmt::format("'{}' is not a size{}; {}", typed, comma ? ", for its comma is ambiguous" : "",
                     kSizeExamples);
}

std::string percent(uint64_t part, uint64_t whole) {
  const double share = 100 * static_cast<double>(part) / static_cast<double>(whole);
  // Only none is 0%, and only all is 100%.
  if (part > 0 && share < 1) return "<1%";
  return part < whole && share > 99 ? ">99%" : fmt::format("{:.0f}%", share);
}

std::string percent_change(uint64_t before, uint64_t after) {
  const auto base = static_cast<long double>(before);
  const auto share = static_cast<double>(100 * (static_cast<long double>(after) - base) / base);
  if (std::abs(share) < 0.1) return "under 0.1%";
  return replaced(fmt::format("{:+.1f}%", share), ".0%", "%");
}

std::string grouped(uint64_t number) {
  if (number < 1000) return std::to_string(number);
  return fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string counted(uint64_t number, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", grouped(number), number == 1 ? one : many);
}

std::string listed(const std::vector<std::string>& items) {
  if (items.size() < 2) return items.empty() ? "" : items[0];
  return fmt::format("{} and {}", fmt::join(items.begin(), items.end() - 1, ", "), items.back());
}

std::string command_line(const std::vector<std::string>& arguments) {
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte >= 0x80 ||
           std::string_view("%+,-./:=@_").find(static_cast<char>(byte)) != std::string_view::npos;
  };
  std::string line;
  for (const std::string& argument : arguments) {
    if (!line.empty()) line += ' ';
    const bool plain = !argument.empty() && std::ranges::all_of(argument, is_plain);
    line += plain ? argument : fmt::format("'{}'", fmt::join(split(argument, '\''), "'\\''"));
  }
  return line;
}

std::string demangled(const std::string& name) {
  // Without this a kernel named "f" would come out as the type "float".
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return text != nullptr ? text.get() : name;
}

std::string uuid_text(std::span<const uint8_t, 16> uuid) { return uuid_chars(uuid).data(); }

std::string hex(std::span<const uint8_t> bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& byte : lower) byte = static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
  return lower;
}

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char byte : text) {
    if (byte == separator) {
      parts.emplace_back();
    } else {
      parts.back() += byte;
    }
  }
  return parts;
}

std::string replaced(std::string_view text, std::string_view old, std::string_view with) {
  std::string out;
  for (size_t found = text.find(old); found != std::string_view::npos; found = text.find(old)) {
    out.append(text.substr(0, found)).append(with);
    text.remove_prefix(found + old.size());
  }
  return out.append(text);
}

std::optional<uint64_t> whole_number(std::string_view text) {
  uint64_t number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && rest == text.end() ? std::optional(number) : std::nullopt;
}

bool matches(std::string_view pattern, std::string_view text) {
  size_t next = 0;
  // Only the last star is ever tried again.
  std::optional<std::pair<size_t, size_t>> retry;
  for (size_t index = 0; index < text.size();) {
    if (next < pattern.size() && pattern[next] == '*') {
      retry = {++next, index};
    } else if (next < pattern.size() && (pattern[next] == '?' || pattern[next] == text[index])) {
      ++next;
      ++index;
    } else if (retry) {
      next = retry->first;
      index = ++retry->second;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', next) == std::string_view::npos;
}

}  // namespace gpumem

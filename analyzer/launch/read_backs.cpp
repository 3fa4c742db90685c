#include "analyzer/launch/read_backs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/launch/environment.h"

namespace gpumem::launch {
namespace {

constexpr const char* kReadBackVariable = "GPUMEM_READ_BACK";

constexpr std::pair<std::string_view, std::string_view> kTypeNames[] = {
    {"bool", "int8"},         {"int8", "int8"},      {"uint8", "int8"},      {"int16", "int16"},
    {"uint16", "int16"},      {"int", "int32"},      {"unsigned", "int32"},  {"int32", "int32"},
    {"uint32", "int32"},      {"long", "int64"},     {"size_t", "int64"},    {"int64", "int64"},
    {"uint64", "int64"},      {"half", "float16"},   {"float16", "float16"}, {"float", "float32"},
    {"bfloat16", "bfloat16"}, {"double", "float64"}, {"float32", "float32"}, {"float64", "float64"},
};

template <class Number>
bool reads_as(std::string_view text) {
  Number number{};
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && rest == text.data() + text.size();
}

bool is_integer(std::string_view text) {
  return reads_as<int64_t>(text) || reads_as<uint64_t>(text);
}

std::string type_named(const std::string& name) {
  for (const auto& [spelling, type] : kTypeNames) {
    if (spelling == name) return std::string(type);
  }
  throw Error(
      "there is no type '{}'; choose float, double, half, bfloat16, bool, int, or int8 to int64",
      name);
}

struct Stretch {
  std::string value;
  uint64_t count = 1;
};

Stretch parse_stretch(std::string_view text) {
  const size_t times = text.find('x');
  std::string value(trimmed(text.substr(0, times)));
  if (value == "true" || value == "false") value = value == "true" ? "1" : "0";
  if (value.starts_with('+')) value.erase(0, 1);
  if (!reads_as<double>(value) || value.ends_with(')'))
    throw Error("'{}' is not a decimal number", value);
  if (times == text.npos) return {value};
  const std::optional<uint64_t> count = whole_number(trimmed(text.substr(times + 1)));
  if (!count || *count == 0 || *count > UINT32_MAX)
    throw Error("in '{}', x is not followed by a count from 1 to {}", text, UINT32_MAX);
  return {value, *count};
}

// [TYPE:]NUMBER[xCOUNT],...
std::string normal_values(std::string text) {
  std::optional<std::string> type;
  if (const size_t colon = text.find(':'); colon != text.npos) {
    type = type_named(text.substr(0, colon));
    text.erase(0, colon + 1);
  }
  std::vector<std::string> stretches;
  bool are_integers = true;
  for (const std::string& part : split(text, ',')) {
    const Stretch stretch = parse_stretch(part);
    if (!is_integer(stretch.value)) {
      if (type && type->starts_with("int")) throw Error("{} is not an integer", stretch.value);
      are_integers = false;
    }
    stretches.push_back(fmt::format("{}*{}", stretch.value, stretch.count));
  }
  // 0x10 would otherwise pass for ten zeros.
  if (stretches.size() == 1 && text.find('x') != text.npos)
    throw Error("a count needs another value after it, as in 1.0x50,0; numbers are decimal");
  return fmt::format("{} {}", type.value_or(are_integers ? "integer" : "real"),
                     fmt::join(stretches, ","));
}

// It is compared with the end of a path, where a leading ./ or ../ would never be.
std::string normal_file(const std::string& typed) {
  Path file;
  for (const Path& part : Path(typed).lexically_normal()) {
    if (part != "." && part != "..") file /= part;
  }
  if (!file.has_filename() || typed.find('\n') != typed.npos)
    throw Error("'{}' is not the name of a source file", typed);
  return file;
}

struct Rule {
  std::string file;
  uint64_t line;
  std::string values;
};

Rule parse_rule(const std::string& typed) {
  const size_t equals = typed.rfind('=');
  const size_t colon = typed.rfind(':', equals);
  if (equals == typed.npos || colon == typed.npos || equals + 1 == typed.size())
    throw Error("write it as FILE:LINE=VALUE, such as solver.cu:41=1.0");
  const std::string number = typed.substr(colon + 1, equals - colon - 1);
  const uint64_t line = whole_number(number).value_or(0);
  if (line == 0 || line > INT_MAX) throw Error("'{}' is not the number of a line", number);
  return {normal_file(typed.substr(0, colon)), line,
          normal_values(lower_case(typed.substr(equals + 1)))};
}

}  // namespace

std::vector<std::string> export_read_backs(const std::vector<std::string>& rules) {
  std::vector<std::string> places;
  std::string text;
  for (const std::string& typed : rules) {
    try {
      const Rule rule = parse_rule(typed);
      const std::string place = fmt::format("{}:{}", rule.file, rule.line);
      if (std::ranges::count(places, place) > 0)
        throw Error("{} has a rule already; give a line's values in one, as in 1.0x50,0", place);
      places.push_back(place);
      text += fmt::format("{} {} {}\n", rule.line, rule.values, rule.file);
    } catch (const Error& error) {
      throw Error("--read-back {}: {}", typed, error.what());
    }
  }
  if (places.empty()) {
    unsetenv(kReadBackVariable);  // an enclosing run's
  } else {
    set_variable(kReadBackVariable, text);
  }
  return places;
}

}  // namespace gpumem::launch

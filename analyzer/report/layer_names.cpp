#include "analyzer/report/layer_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "analyzer/base/strings.h"

namespace gpumem::report {
namespace {

// "0-3,7"
std::string ranges_text(const std::set<uint64_t>& numbers) {
  constexpr size_t kMostRanges = 4;
  std::vector<std::string> ranges;
  for (auto first = numbers.begin(); first != numbers.end(); ++first) {
    const uint64_t start = *first;
    while (numbers.contains(*first + 1)) ++first;
    ranges.push_back(start == *first ? std::to_string(start) : fmt::format("{}-{}", start, *first));
  }
  if (ranges.size() > kMostRanges) ranges = {ranges[0], ranges[1], "...", ranges.back()};
  const std::string text = fmt::format("{}", fmt::join(ranges, ","));
  return ranges.size() > 1 ? "{" + text + "}" : text;
}

}  // namespace

std::string layer_family(const std::string& name) {
  std::string family;
  for (const std::string& part : split(name, '.'))
    family += (whole_number(part) ? "0" : part) + ".";
  return family;
}

std::string folded_name(const std::vector<std::string>& names) {
  if (names.size() == 1) return names[0];
  std::vector<std::string> parts = split(names.at(0), '.');
  std::vector<std::set<uint64_t>> numbers(parts.size());
  for (const std::string& name : names) {
    const std::vector<std::string> own = split(name, '.');
    for (size_t index = 0; index < std::min(own.size(), parts.size()); ++index) {
      if (const auto number = whole_number(own[index])) numbers[index].insert(*number);
    }
  }
  for (size_t index = 0; index < parts.size(); ++index) {
    if (!numbers[index].empty()) parts[index] = ranges_text(numbers[index]);
  }
  return fmt::format("{}", fmt::join(parts, "."));
}

std::string folded_names(const std::vector<std::string>& names) {
  std::map<std::string, std::vector<std::string>> families;
  for (const std::string& name : names) families[layer_family(name)].push_back(name);
  std::vector<std::string> folded;
  folded.reserve(families.size());
  for (const auto& [family, members] : families) folded.push_back(folded_name(members));
  return fmt::format("{}", fmt::join(folded, ", "));
}

}  // namespace gpumem::report

#include "analyzer/render/world_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "analyzer/base/strings.h"

namespace gpumem::render {
namespace {

std::string offer_of_ranks(const report::World& world) {
  return fmt::format("{} may need more, as the stages of a pipeline do; give --rank {}",
                     rank_words(world.others), wider_choice(world));
}

}  // namespace

std::string rank_words(const std::vector<uint64_t>& ranks) {
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const uint64_t rank : ranks) numbers.push_back(std::to_string(rank));
  return (ranks.size() == 1 ? "rank " : "ranks ") + listed(numbers);
}

std::string wider_choice(const report::World& world) {
  std::set<uint64_t> all(world.ranks.begin(), world.ranks.end());
  all.insert(world.others.begin(), world.others.end());
  return fmt::format("{}", fmt::join(all, ","));
}

std::optional<std::string> world_caveat(const report::World& world) {
  if (world.ranks.size() >= world.size) return std::nullopt;
  return fmt::format("Only {} of {} ran, and the others were taken to send the same values.{}",
                     rank_words(world.ranks), grouped(world.size),
                     world.others.empty() ? "" : " But " + offer_of_ranks(world) + ".");
}

std::optional<std::string> why_too_few_ranks(const report::World& world) {
  if (world.chosen || world.others.empty()) return std::nullopt;
  return fmt::format("only {} ran, and {}", rank_words(world.ranks), offer_of_ranks(world));
}

}  // namespace gpumem::render

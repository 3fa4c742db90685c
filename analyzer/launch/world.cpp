#include "analyzer/launch/world.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/launch/environment.h"
#include "analyzer/launch/installation.h"

namespace gpumem::launch {
namespace {

constexpr uint64_t kUsualCards = 8;
// The simulator has no more cards.
constexpr size_t kMostRanksRun = 16;

std::vector<uint64_t> parse_ranks(const std::string& typed, uint64_t size) {
  std::set<uint64_t> ranks;
  for (const std::string& part : split(typed, ',')) {
    const std::string word = lower_case(trimmed(part));
    const std::optional<uint64_t> rank = word == "last" ? size - 1 : whole_number(word);
    if (!rank) throw Error("--rank: '{}' is not a list of ranks; write it like 0,8,last", typed);
    if (*rank >= size) {
      throw Error("--rank: there is no rank {}, since --world-size {} ends with rank {}", *rank,
                  size, size - 1);
    }
    ranks.insert(*rank);
  }
  if (ranks.empty()) throw Error("--rank: name at least one, like 0,8,last");
  if (ranks.size() > kMostRanksRun) {
    throw Error("--rank: at most {} can run at once, and these are {}", kMostRanksRun,
                ranks.size());
  }
  return {ranks.begin(), ranks.end()};
}

// Where the xN begins. Only the simulator knows that "rtx4090" is not 4090 cards.
size_t start_of_count(const std::string& gpu) try {
  const size_t x = gpu.find_last_of("xX");
  if (x == gpu.npos || !whole_number(gpu.substr(x + 1))) return gpu.npos;
  check_simulated_gpu(gpu.substr(0, x));
  return x;
} catch (const Error&) {
  return gpu.npos;
}

}  // namespace

std::optional<report::World> parse_world(const std::optional<std::string>& size,
                                         const std::optional<std::string>& ranks,
                                         bool is_simulated) {
  if (ranks && !size) throw Error("--rank needs --world-size, the number of ranks in the job");
  if (!size) return std::nullopt;
  if (!is_simulated)
    throw Error("--world-size needs --simulate: only the simulator can answer for other ranks");
  const uint64_t number = whole_number(trimmed(*size)).value_or(0);
  if (number < 1 || number > kLargestWorld) {
    throw Error("--world-size: '{}' is not a number of ranks from 1 to {}", *size, kLargestWorld);
  }
  return report::World{number, parse_ranks(ranks.value_or("0"), number), ranks.has_value(), {}};
}

uint64_t cards_of_host(const std::string& gpu) {
  check_simulated_gpu(gpu);
  const size_t x = start_of_count(gpu);
  return x == gpu.npos ? kUsualCards : whole_number(gpu.substr(x + 1)).value_or(1);
}

std::string export_world(const report::World& world, const std::string& gpu) {
  const uint64_t per_host = std::min(cards_of_host(gpu), world.size);
  set_variable("GPUMEM_WORLD_SIZE", std::to_string(world.size));
  set_variable("GPUMEM_WORLD_RANKS", fmt::format("{}", fmt::join(world.ranks, ",")));
  set_variable("GPUMEM_WORLD_PER_HOST", std::to_string(per_host));
  unsetenv("CUDA_VISIBLE_DEVICES");
  return fmt::format("{}x{}", gpu.substr(0, start_of_count(gpu)),
                     std::max<uint64_t>(per_host, world.ranks.size()));
}

}  // namespace gpumem::launch

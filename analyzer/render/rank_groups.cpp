#include "analyzer/render/rank_groups.h"

#include <utility>

#include <map>
#include <set>

namespace gpumem::render {
namespace {

constexpr size_t kMostRanksInFull = 8;
constexpr size_t kMostDevicesInFull = 16;

using ProcessKey = std::pair<std::string, uint64_t>;  // host and pid

std::map<ProcessKey, Fate> bad_fates(const report::Report& report) {
  std::map<ProcessKey, Fate> fates;
  if (report.failed_processes) {
    for (const report::FailedProcess& failed : *report.failed_processes)
      fates[{failed.host, failed.pid}] = Fate::failed;
  }
  if (!report.detail) return fates;
  for (const report::OutOfMemory& failure : report.detail->out_of_memory) {
    if (failure.recovered) continue;
    fates[{failure.host.value_or(report.processes.front().host), failure.pid}] =
        Fate::out_of_memory;
  }
  return fates;
}

std::vector<Rank> ranks_of(const report::Report& report) {
  std::vector<Rank> ranks;
  if (report.processes.empty()) return ranks;
  const std::map<ProcessKey, Fate> fates = bad_fates(report);
  std::map<uint64_t, size_t> places;
  for (const report::Process& process : report.processes) {
    if (process.devices.empty()) continue;
    Rank rank{&process, &*std::ranges::max_element(process.devices, {}, &report::Device::peak)};
    if (rank.device->detail && rank.device->detail->growth_per_step > 0) rank.fate = Fate::grows;
    if (const auto fate = fates.find({process.host, process.pid}); fate != fates.end())
      rank.fate = fate->second;
    const size_t place =
        process.rank ? places.try_emplace(*process.rank, ranks.size()).first->second : ranks.size();
    if (place == ranks.size()) ranks.push_back(rank);
    const Fate worst = std::min(rank.fate, ranks[place].fate);
    if (rank.device->peak > ranks[place].device->peak) ranks[place] = rank;
    ranks[place].fate = worst;
  }
  // A launcher may make a context to count the cards, and is no rank.
  std::erase_if(ranks, [](const Rank& rank) {
    return !rank.process->rank && rank.device->peak == 0 && rank.fate == Fate::sound;
  });
  return ranks;
}

bool are_close(uint64_t first, uint64_t second) {
  const auto [low, high] = std::minmax(first, second);
  return high - low <= high / 100;
}

bool are_alike(const Rank& first, const Rank& second) {
  return first.fate == second.fate && first.device->name == second.device->name &&
         are_close(first.device->peak, second.device->peak) &&
         are_close(first.in_use(), second.in_use());
}

// The largest; of several as large, the middle one.
size_t usual_group(const std::vector<RankGroup>& groups) {
  const size_t most = std::ranges::max_element(groups, {}, &RankGroup::size)->size();
  std::vector<size_t> largest;
  for (size_t index = 0; index < groups.size(); ++index) {
    if (groups[index].size() == most) largest.push_back(index);
  }
  return largest[largest.size() / 2];
}

// The worst fate, if the usual ranks were spared it. Otherwise the highest peak, since that decides
// what fits; or, if that is the usual one, the lowest.
size_t outlying_group(const std::vector<RankGroup>& groups, size_t usual) {
  const auto worst =
      std::ranges::min_element(groups, {}, [](const RankGroup& group) { return group[0].fate; });
  if (worst->front().fate < groups[usual][0].fate) return worst - groups.begin();
  return usual != 0 ? 0 : groups.size() - 1;
}

}  // namespace

bool has_many_ranks(const report::Report& report) {
  const std::vector<Rank> ranks = ranks_of(report);
  const size_t numbered =
      std::ranges::count_if(ranks, [](const Rank& rank) { return rank.process->rank.has_value(); });
  return numbered > kMostRanksInFull ||
         (ranks.size() > kMostRanksInFull && report.devices.size() > kMostDevicesInFull);
}

RankGroups group_ranks(const report::Report& report) {
  std::vector<Rank> ranks = ranks_of(report);
  std::ranges::stable_sort(ranks, std::greater(), [](const Rank& rank) {
    return std::tuple(rank.device->peak, rank.in_use(), ~rank.process->rank.value_or(0));
  });
  RankGroups result{.groups = {}, .ranks = ranks.size()};
  std::vector<RankGroup>& groups = result.groups;
  for (const Rank& rank : ranks) {
    const auto alike = std::ranges::find_if(
        groups, [&](const RankGroup& group) { return are_alike(group[0], rank); });
    (alike != groups.end() ? *alike : groups.emplace_back()).push_back(rank);
  }
  if (groups.size() < 2) return result;
  const size_t usual = usual_group(groups);
  const auto outlying = static_cast<ptrdiff_t>(outlying_group(groups, usual));
  std::rotate(groups.begin(), groups.begin() + outlying, groups.begin() + outlying + 1);
  result.usual = std::cmp_less(usual, outlying) ? usual + 1 : usual;
  return result;
}

}  // namespace gpumem::render

#include "analyzer/gates/ignored_leaks.h"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "analyzer/base/strings.h"
#include "analyzer/gates/patterns.h"

namespace gpumem::gates {
namespace {

// Another loop may then be the fastest.
void remove_growth(report::Holders& holders, auto is_ignored) {
  if (!holders.growing || holders.growth_per_step.value_or(0) <= 0) return;
  std::vector<report::LoopGrowth> loops =
      std::exchange(holders.also_growing, std::nullopt).value_or(std::vector<report::LoopGrowth>());
  loops.insert(loops.begin(), {holders.growth_steps.value_or(""),
                               holders.growth_per_step.value_or(0), *holders.growing});
  for (report::LoopGrowth& loop : loops) {
    int64_t& growth = loop.growth_per_step;
    std::erase_if(loop.growing, [&](const report::Site& site) {
      if (!is_ignored(site)) return false;
      growth -= static_cast<int64_t>(std::min<uint64_t>(site.bytes, std::max<int64_t>(growth, 0)));
      return true;
    });
  }
  report::LoopGrowth& fastest =
      *std::ranges::max_element(loops, {}, &report::LoopGrowth::growth_per_step);
  holders.growth_steps = std::move(fastest.growth_steps);
  holders.growth_per_step = fastest.growth_per_step;
  holders.growing = std::move(fastest.growing);
}

}  // namespace

bool IgnoredLeaks::matches(const report::Stack& stack, const std::optional<std::string>& scope,
                           uint64_t bytes, std::map<std::string, uint64_t>& tally) const {
  bool matched = false;
  for (const std::string& pattern : patterns_) {
    if (!matches_site(pattern, stack, scope)) continue;
    matched = true;
    tally[pattern] += bytes;
  }
  return matched;
}

std::vector<std::string> IgnoredLeaks::remove_from(report::Report& report) {
  if (patterns_.empty()) return {};
  std::map<std::string, uint64_t> ignored;
  const auto remove = [&](report::Holders& holders, bool counted) {
    remove_growth(holders, [&](const report::Site& site) {
      return matches(site.stack, site.scope, 0, ignored);
    });
    if (!holders.leaks) return;
    std::erase_if(*holders.leaks, [&](const report::Site& site) {
      const compare::Holder holder = compare::holders_of({site})[0];
      const bool matched = matches(site.stack, site.scope, counted ? site.bytes : 0, ignored);
      if (matched) removed_.emplace(holder.place, holder.scope);
      if (!matched && !counted) left_.emplace(Name(holder.place, holder.scope), site.bytes);
      return matched;
    });
  };
  for (report::Device& device : report.devices) {
    if (device.detail) remove(*device.detail, true);
  }
  for (report::Process& process : report.processes) {
    for (report::Device& device : process.devices) {
      if (device.detail) remove(*device.detail, false);
    }
    if (auto& other_memory = process.other_memory; other_memory.has_value()) {
      for (report::OwnMemory& own : *other_memory) remove(own, false);
    }
  }
  if (report.detail) {
    for (report::OtherMemory& other : report.detail->other_memory) remove(other, true);
  }
  std::vector<std::string> notes;
  for (const std::string& pattern : patterns_) {
    const char* nothing = ignored.contains(pattern) ? "growth alone" : "nothing";
    const uint64_t bytes = ignored.contains(pattern) ? ignored.at(pattern) : 0;
    notes.push_back(fmt::format("the budget's ignore_leaks pattern '{}' matches {}", pattern,
                                bytes > 0 ? human_size(bytes) + " of leaks" : nothing));
  }
  return notes;
}

uint64_t IgnoredLeaks::remove_from(compare::Holders& leaks) const {
  // Of those that share a name, the nearest in size stands for each that the run still has.
  std::set<const compare::Holder*> wanted;
  for (const auto& [name, bytes] : left_) {
    std::multimap<uint64_t, const compare::Holder*> by_distance;
    for (const compare::Holder& leak : leaks) {
      if (leak.place == name.first && leak.scope == name.second && !wanted.contains(&leak))
        by_distance.emplace(std::max(leak.bytes, bytes) - std::min(leak.bytes, bytes), &leak);
    }
    if (!by_distance.empty()) wanted.insert(by_distance.begin()->second);
  }
  compare::Holders kept;
  uint64_t bytes = 0;
  std::map<std::string, uint64_t> unused;
  for (const compare::Holder& leak : leaks) {
    const report::Stack stack =
        leak.stack.empty() ? compare::frames_of(leak.place) : leak.stack.frames();
    const bool by_name = leak.stack.empty() && removed_.contains({leak.place, leak.scope}) &&
                         !wanted.contains(&leak);
    if (by_name || matches(stack, leak.scope, 0, unused)) {
      bytes += leak.bytes;
    } else {
      kept.push_back(leak);
    }
  }
  leaks = std::move(kept);
  return bytes;
}

}  // namespace gpumem::gates

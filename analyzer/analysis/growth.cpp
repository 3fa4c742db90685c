#include "analyzer/analysis/growth.h"

namespace gpumem::analysis {
namespace {

constexpr uint64_t kWarmUpSteps = 3;
constexpr uint64_t kFewestJudged = 3;

// The step's scope, and how many of its calls ended. The trend needs both from the start.
std::pair<format::ScopeId, uint64_t> find_step(const capture::Summary& process) {
  if (process.scopes.empty()) return {};
  capture::ProcessLog tail(process, capture::ProcessLog::From::last_segment);
  while (tail.step() != capture::ProcessLog::Step::end) tail.advance();

  // Scopes come after those around them.
  std::vector<bool> allocates(process.scopes.size() + 1);
  for (const capture::SiteRecord& site : process.sites)
    allocates[static_cast<uint32_t>(site.scope)] = true;
  for (size_t number = process.scopes.size(); number > 0; --number) {
    if (allocates[number])
      allocates[static_cast<uint32_t>(process.scopes[number - 1].parent)] = true;
  }

  using format::StepRank;
  std::tuple<StepRank, bool, StepRank, bool, uint64_t> best{};
  format::ScopeId step = format::ScopeId::none;
  for (uint32_t number = 1; number <= process.scopes.size(); ++number) {
    const StepRank rank = process.scopes[number - 1].rank;
    const uint64_t ended = tail.totals().scopes().calls(format::ScopeId{number}).ended;
    if (rank == StepRank::never || (ended < 2 && rank != StepRank::chosen)) continue;
    // A nested step does better than a top-level scope that is too rare to be judged.
    // PyTorch's own steps rank between those and chores.
    const StepRank standing = rank == StepRank::nested     ? StepRank::top_level
                              : rank == StepRank::inferred ? StepRank::nested
                                                           : rank;
    const decltype(best) merit{standing, ended >= kWarmUpSteps + kFewestJudged, rank,
                               allocates[number], ended};
    if (merit < best) continue;
    best = merit;
    step = format::ScopeId{number};
  }
  return {step, std::get<uint64_t>(best)};
}

}  // namespace

Growth::Growth(const capture::Capture& capture, const SiteTable& sites) : sites_(sites) {
  for (const capture::Summary& process : capture.processes) {
    ProcessState& state = processes_.emplace_back();
    std::tie(state.scope, state.judged.last) = find_step(process);
    if (state.scope == format::ScopeId::none) continue;
    std::map<std::pair<format::Account, std::optional<Group>>, size_t> numbers;
    const auto series = [&](format::Account account, std::optional<Group> group) {
      const auto [entry, is_new] = numbers.try_emplace({account, group}, state.series.size());
      if (is_new) state.series.push_back({account, group});
      return entry->second;
    };
    for (const capture::SiteRecord& site : process.sites) {
      const Group group =
          sites.group(processes_.size() - 1, static_cast<format::SiteId>(state.sites.size() + 1));
      state.sites.push_back({series(site.account, group), series(site.account, std::nullopt)});
    }
  }
}

void Growth::on_opening(size_t process, const format::Totals& opening) {
  ProcessState& state = processes_[process];
  for (size_t index = 0; index < state.sites.size(); ++index) {
    format::Holding change = opening.sites()[index].held.now();
    add(state, index, change += -state.sites[index].now);
  }
}

void Growth::end_step(ProcessState& state, uint64_t number) {
  if (number <= kWarmUpSteps) return;
  if (state.next == 0) state.judged.first = number;
  state.next = std::max(state.next, number + 1);
}

std::optional<report::Steps> Growth::steps() const {
  std::optional<report::Steps> most;
  for (size_t process = 0; process < processes_.size(); ++process) {
    const ProcessState& state = processes_[process];
    if (state.scope == format::ScopeId::none || (most && most->count >= state.judged.last))
      continue;
    most = {sites_.scope_path(process, state.scope), state.judged.last};
  }
  return most;
}

std::optional<Growth::Result> Growth::of(size_t process, format::Account account) const {
  const ProcessState& state = processes_[process];
  const StepRange& judged = state.judged;
  if (state.next == 0 || judged.first > judged.last || judged.size() < kFewestJudged)
    return std::nullopt;
  Result result;
  uint64_t sum = 0;
  int64_t whole = 0;
  for (const Series& series : state.series) {
    if (series.account != account) continue;
    if (!series.group) {
      whole = series.trend.per_step(judged, /*evenly=*/true);
    } else if (const int64_t per_step = series.trend.per_step(judged); per_step != 0) {
      sum += per_step;
      if (per_step > 0)
        result.growing[*series.group] = {static_cast<uint64_t>(per_step), series.count};
    }
  }
  // Site by site, so that one large free elsewhere hides no leak. But a leak may come from a new
  // site at every step, and then only the whole shows it.
  result.per_step = static_cast<int64_t>(sum);
  if (whole > 0 && whole / 2 > result.per_step) result.per_step = whole;
  return result;
}

}  // namespace gpumem::analysis

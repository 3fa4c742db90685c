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

  std::pair<format::StepRank, uint64_t> best{};
  format::ScopeId step = format::ScopeId::none;
  for (uint32_t index = 0; index < process.scopes.size(); ++index) {
    const format::StepRank rank = process.scopes[index].rank;
    const uint64_t ended = tail.totals().scopes().calls(format::ScopeId{index + 1}).ended;
    const bool repeats = ended > 1 || rank == format::StepRank::chosen;
    if (rank == format::StepRank::never || !repeats || std::pair(rank, ended) < best) continue;
    best = {rank, ended};
    step = format::ScopeId{index + 1};
  }
  return {step, best.second};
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
  for (const Series& series : state.series) {
    if (series.account != account) continue;
    const int64_t per_step = Trend(series.trend).per_step(judged);
    if (!series.group) result.per_step = per_step;
    if (series.group && per_step > 0)
      result.growing[*series.group] = {static_cast<uint64_t>(per_step), series.count};
  }
  return result;
}

}  // namespace gpumem::analysis

#include "analyzer/replay/growth.h"

namespace gpumem::replay {

Growth::Growth(const capture::Capture& capture, const SiteTable& sites)
    : sites_(sites), processes_(capture.processes.size()) {
  for (size_t process = 0; process < processes_.size(); ++process) {
    ProcessState& state = processes_[process];
    static_cast<loops::ProcessLoops&>(state) = loops::find_loops(capture.processes[process]);
    state.totals.resize(format::kAccounts);
    list_series(process, capture.processes[process]);
    state.tracks.resize(state.loops.size());
    read_levels(state, 0);
  }
}

void Growth::list_series(size_t process, const capture::Summary& summary) {
  ProcessState& state = processes_[process];
  // The sites point to them.
  state.series.reserve(summary.sites.size() + state.kept_sizes.size());
  // Without stacks, the kind of call is all that tells one line from another.
  std::map<std::tuple<format::Account, format::Kind, Group>, Series*> known;
  for (const capture::SiteRecord& record : summary.sites) {
    SiteState& site = state.sites.emplace_back();
    // What the pool hands out of them counts instead.
    if (record.role == format::Role::pool_segment) continue;
    const Group group = sites_.group(process, state.first_alike[state.sites.size() - 1]);
    Series*& series = known[{record.account, record.kind, group}];
    if (series == nullptr) series = &state.series.emplace_back(Series{record.account, group});
    site = {series, &state.totals[record.account]};
  }
  std::vector<bool> has_parts(state.sites.size());
  for (const loops::Call& call : state.kept_sizes) {
    const Series* whole = state.sites[index_of(call.site)].series;
    if (whole == nullptr) continue;
    Series& part = state.series.emplace_back(
        Series{whole->account, whole->group, whole - state.series.data()});
    if (state.parts.set(loops::size_key(call.site, call.size.value_or(0)), &part) == nullptr)
      throw std::bad_alloc();
    has_parts[index_of(call.site)] = true;
  }
  for (size_t index = 0; index < state.sites.size(); ++index) {
    const format::SiteId first = state.first_alike[index];
    if (has_parts[index_of(first)]) state.sites[index].parts_under = first;
  }
}

void Growth::read_levels(ProcessState& state, uint64_t event) {
  state.due = UINT64_MAX;
  for (size_t loop = 0; loop < state.loops.size(); ++loop) {
    const std::vector<loops::StepEnd>& ends = state.loops[loop].ends;
    Track& track = state.tracks[loop];
    for (; track.next_end < ends.size() && ends[track.next_end].events < event; ++track.next_end) {
      const size_t end = track.next_end;
      track.levels.resize(state.series.size());
      for (size_t index = 0; index < state.series.size(); ++index) {
        const Series& series = state.series[index];
        const bool was_emptied = end > 0 && series.emptied_at > ends[end - 1].events;
        if (std::exchange(track.levels[index], series.now.bytes) == series.now.bytes) continue;
        track.changes[index].push_back({end, series.now, was_emptied});
        if (end == 0) track.first_totals[series.account] = state.totals[series.account];
      }
    }
    if (track.next_end < ends.size()) state.due = std::min(state.due, ends[track.next_end].events);
  }
}

void Growth::on_opening(size_t process, const format::Totals& opening) {
  ProcessState& state = processes_[process];
  state.parts_by_form.clear();
  const bool is_first = !std::exchange(state.has_opened, true);
  if (!is_first && state.tracks.empty()) return;
  for (size_t index = 0; index < state.sites.size(); ++index) {
    SiteState& site = state.sites[index];
    if (site.series == nullptr) continue;
    format::Holding change = opening.sites()[index].held.now();
    change += -site.now;
    site.now += change;
    Series& series = *site.series;
    series.now += change;
    if (is_first) series.before_log += change;
    *site.total += change.bytes;
  }
}

void Growth::on_coarse(size_t process, const capture::CoarseLevel& level) {
  std::vector<loops::Reading>& floors = processes_[process].dropped_floors[level.account];
  floors.push_back({floors.size() + 1, static_cast<int64_t>(level.range.low)});
}

std::optional<report::Steps> Growth::steps() const {
  std::optional<report::Steps> most;
  for (size_t process = 0; process < processes_.size(); ++process) {
    const ProcessState& state = processes_[process];
    if (state.step == format::ScopeId::none || (most && most->count >= state.steps)) continue;
    most = {sites_.scope_path(process, state.step), state.steps};
  }
  return most;
}

std::vector<loops::Reading> Growth::Process::readings(size_t loop, size_t index) const {
  const std::vector<Change>& changes = tracks[loop].changes.at(index);
  std::vector<loops::Reading> all;
  loops::Reading reading;
  auto change = changes.begin();
  for (const loops::StepEnd& end : loops[loop].ends) {
    reading.step = end.step;
    reading.was_emptied = false;
    if (change != changes.end() && change->end == all.size()) {
      reading = {end.step, static_cast<int64_t>(change->held.bytes),
                 static_cast<int64_t>(change->held.count), change->was_emptied};
      ++change;
    }
    all.push_back(reading);
  }
  return all;
}

}  // namespace gpumem::replay

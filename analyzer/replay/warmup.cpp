#include "analyzer/replay/warmup.h"

#include "analyzer/replay/holders.h"

namespace gpumem::replay {

// Counts positions as the first replay did, and takes the holders at the wanted ones.
class Warmup::HolderPass {
 public:
  explicit HolderPass(const Holders& holders) : holders_(holders) {}

  void want(size_t index, Moment& moment) {
    wanted_.emplace(moment.position, std::pair(index, &moment));
  }
  bool wants_any() const { return !wanted_.empty(); }

  void on_event(size_t /*process*/, const format::Event& /*event*/) { step_on(); }
  void on_coarse(size_t /*process*/, const capture::CoarseLevel& /*level*/) {}
  void on_opening(size_t /*process*/, const format::Totals& /*opening*/) { step_on(); }
  void on_end(size_t /*process*/) { step_on(); }

 private:
  [[gnu::noinline]] void step_on() {
    for (++position_; wants_any() && wanted_.begin()->first <= position_;
         wanted_.erase(wanted_.begin())) {
      const auto [index, moment] = wanted_.begin()->second;
      moment->holders =
          moment->process ? holders_.now(index, *moment->process) : holders_.now(index);
    }
  }

  const Holders& holders_;
  uint64_t position_ = 0;
  std::multimap<uint64_t, std::pair<size_t, Moment*>> wanted_;
};

Warmup::Warmup(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites,
               const Growth& growth)
    : capture_(capture), map_(map), sites_(sites), processes_(capture.processes.size()) {
  for (size_t index = 0; index < map.size(); ++index) gauges_.push_back({index});
  for (size_t process = 0; process < processes_.size(); ++process) {
    ProcessState& state = processes_[process];
    if (const auto [scope, steps] = growth.step_of(process); steps > 0) {
      any_steps_ = true;
      state.scope = scope;
      state.last = std::min(steps - 1, kLongest);
    }
    for (const capture::SiteRecord& site : capture.processes[process].sites) {
      Gauge*& gauge = state.gauges[site.account];
      if (gauge == nullptr) {
        Gauge& whole = gauges_[map.index(process, site.account)];
        whole.members.push_back(process);
        gauge = &gauges_.emplace_back(Gauge{whole.index, process, {process}, &whole});
      }
      state.gauge_of_site.push_back(gauge);
    }
  }
}

void Warmup::begin(size_t process) {
  if (!std::exchange(processes_[process].alive, true)) advance(process);
}

void Warmup::end_step(size_t process, uint64_t number) {
  ProcessState& state = processes_[process];
  if (state.first_seen == 0) state.first_seen = number;
  if (std::exchange(state.ended, number) < kLongest) advance(process);
}

void Warmup::on_coarse(size_t process, const capture::CoarseLevel& /*level*/) {
  if (any_steps_) begin(process);
}

void Warmup::on_opening(size_t process, const format::Totals& opening) {
  if (!any_steps_) return;
  begin(process);
  ++position_;
  for (const auto& [account, gauge] : processes_[process].gauges)
    add(*gauge, opening.counters(account).current - gauge->level);
}

void Warmup::on_end(size_t process) {
  ++position_;
  for (const auto& [account, gauge] : processes_[process].gauges) add(*gauge, -gauge->level);
  processes_[process].alive = false;
  advance(process);
}

void Warmup::advance(size_t process) {
  for (const auto& [account, own] : processes_[process].gauges) {
    for (Gauge* gauge : {own, own->whole}) {
      flush(*gauge);
      gauge->progress = kLongest;
      for (const size_t member : gauge->members) {
        const ProcessState& state = processes_[member];
        if (state.alive && state.scope != format::ScopeId::none)
          gauge->progress = std::min(gauge->progress, state.ended);
      }
    }
  }
}

void Warmup::flush(Gauge& gauge) {
  const Moment moment{gauge.high, gauge.high_position, gauge.process};
  add_peak(gauge, gauge.progress, moment);
  // A process that is past its warm-up counts, though another beside it is not.
  if (gauge.process) add_peak(*gauge.whole, gauge.progress, moment);
  gauge.high = gauge.level;
  gauge.high_position = position_;
}

void Warmup::add_peak(Gauge& gauge, uint64_t progress, const Moment& moment) {
  const auto later = gauge.peaks.lower_bound(progress);
  if (later != gauge.peaks.end() && later->second.level >= moment.level) return;
  const auto added = gauge.peaks.insert_or_assign(progress, moment).first;
  while (added != gauge.peaks.begin() && std::prev(added)->second.level <= moment.level)
    gauge.peaks.erase(std::prev(added));
}

// A shorter warm-up ends somewhere in what was dropped from a log.
uint64_t Warmup::exact_from(const Gauge& gauge) const {
  uint64_t from = 0;
  for (const size_t member : gauge.members) {
    const ProcessState& state = processes_[member];
    if (state.thinned)
      from = std::max(from, state.first_seen > 0 ? state.first_seen : kLongest + 1);
  }
  return from;
}

void Warmup::finish(const capture::Replay& replayed, uint64_t warmup) {
  for (size_t process = 0; process < processes_.size(); ++process)
    processes_[process].thinned = replayed.log(process).dropped_events() > 0;
  for (Gauge& gauge : gauges_) flush(gauge);
  if (!any_steps_ || warmup == 0) return;

  Holders holders(capture_, map_, sites_);
  HolderPass pass(holders);
  for (Gauge& gauge : gauges_) {
    // The first is the whole run's peak, whose holders the report has already.
    const auto peak = gauge.peaks.lower_bound(warmup);
    if (peak != gauge.peaks.end() && (peak != gauge.peaks.begin() || exact_from(gauge) > 0))
      pass.want(gauge.index, peak->second);
  }
  if (pass.wants_any())
    replayed.again(capture_, {.times = false, .addresses = false}).run(holders, pass);
}

std::optional<std::vector<report::AfterWarmup>> Warmup::of(size_t index,
                                                           std::optional<size_t> process,
                                                           const report::Level& whole) const {
  if (!any_steps_) return std::nullopt;
  const Gauge* gauge = process ? nullptr : &gauges_[index];
  if (process) {
    for (const auto& [account, own] : processes_[*process].gauges) {
      if (gauge == nullptr && own->index == index) gauge = own;
    }
  }
  uint64_t last = kLongest;
  bool steps = false;
  for (const size_t member : gauge != nullptr ? gauge->members : std::vector<size_t>()) {
    last = std::min(last, processes_[member].last);
    steps |= processes_[member].scope != format::ScopeId::none;
  }
  if (!steps) return {{{kLongest, whole.peak, whole.peak_bounds}}};

  std::vector<report::AfterWarmup> all;
  for (uint64_t from = 1; from <= last; from = all.back().warmup + 1) {
    const auto peak = gauge->peaks.lower_bound(from);
    const Moment moment = peak != gauge->peaks.end() ? peak->second : Moment();
    const uint64_t until = peak != gauge->peaks.end() ? std::min(peak->first, last) : last;
    if (from < exact_from(*gauge) && moment.level < whole.peak) {
      all.push_back(
          {std::min(until, exact_from(*gauge) - 1), whole.peak, {{moment.level, whole.peak}}});
      continue;
    }
    all.push_back({until, moment.level});
    // A capture that is still being written may have changed between the replays.
    report::Sites holders = sites_.sites(moment.holders.value_or(Holdings()));
    if (moment.holders && bytes_of(holders) == moment.level)
      all.back().at_peak = std::move(holders);
  }
  return all;
}

}  // namespace gpumem::replay

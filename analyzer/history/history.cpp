#include "analyzer/history/history.h"

#include <deque>

#include "analyzer/analysis/out_of_memory.h"
#include "analyzer/replay/kept.h"

namespace gpumem::history {
namespace {

using replay::Part;
using replay::Run;

// Over all tracks. As text they come to at most 7 MiB.
constexpr size_t kMostMoments = 40'000;
constexpr size_t kMostChanges = 260'000;
constexpr size_t kMostSpans = 16'000;

class HistoryReader {
 public:
  HistoryReader(const Run& run, History& history)
      : run_(run),
        history_(history),
        replay_(run.replay.again(run.capture)),
        failures_(run.endings.size()) {
    for (size_t process = 0; process < run.endings.size(); ++process)
      processes_.emplace_back(run, process, history.slots, history.tracks);
    for (const auto& [time, failure] : analysis::timed_failures(run)) {
      const auto [process, account] = failure.part;
      if (failure.event) failures_[process].emplace(*failure.event, history.failures.size());
      history.failures.push_back({since_start(time), run.map.index(process, account), {}});
    }
  }

  void read() {
    replay_.run(*this);
    for (size_t process = 0; process < processes_.size(); ++process) {
      const uint64_t end = since_start(replay_.time(process));
      history_.duration = std::max({history_.duration, now_, end});
      if (Spans* spans = spans_of(process)) spans->end_at(end);
    }
    for (Track& track : history_.tracks) track.finish();
  }

  [[gnu::noinline]] void on_event(size_t process, const capture::NumberedEvent& event) {
    if (event.has_site()) {
      processes_[process].on_event(event, now(process));
    } else if (Spans* spans = event.has_scope() ? spans_of(process) : nullptr) {
      spans->on_event(event, now(process));
    }
    for (auto& waiting = failures_[process];
         !waiting.empty() && waiting.begin()->first <= event.number; waiting.erase(waiting.begin()))
      pin(history_.failures[waiting.begin()->second], now(process));
  }
  void on_coarse(size_t process, const capture::CoarseLevel& level) {
    processes_[process].on_coarse(level, now(process));
  }
  void on_opening(size_t process, const format::Totals& opening) {
    processes_[process].on_opening(opening, now(process));
    if (Spans* spans = spans_of(process)) spans->begin_at(now_);
    if (run_.is_thinned(process) && opening.events() == run_.replay.log(process).dropped_events())
      history_.coarse_until = now_;
  }
  void on_end(size_t process) { processes_[process].on_end(now(process)); }

 private:
  uint64_t since_start(uint64_t time) const { return time - std::min(time, replay_.start_time()); }
  uint64_t now(size_t process) { return now_ = std::max(now_, since_start(replay_.time(process))); }

  Spans* spans_of(size_t process) {
    const auto found = history_.spans.find(process);
    return found != history_.spans.end() ? &found->second : nullptr;
  }

  void pin(History::Failure& failure, uint64_t time) {
    failure.moments[failure.index] = history_.tracks[failure.index].pin(time);
    if (failure.index >= run_.map.devices().size()) return;
    const size_t pool = run_.map.in_use_index(failure.index);
    if (history_.tracks[pool].count() > 0) failure.moments[pool] = history_.tracks[pool].pin(time);
  }

  const Run& run_;
  History& history_;
  capture::Replay replay_;
  std::deque<ProcessSlots> processes_;
  std::vector<std::multimap<uint64_t, size_t>> failures_;  // by process, and by event
  uint64_t now_ = 0;
};

Part highest_of(const Run& run, const replay::Parts& parts) {
  return *std::ranges::max_element(parts, {}, [&](Part part) { return run.counters(part).peak; });
}

}  // namespace

History read_history(const Run& run, size_t share, const std::set<size_t>& hidden) {
  History history;
  history.hidden = hidden;
  // An account with few changes leaves its room to the others.
  std::vector<uint64_t> changes(run.map.size());
  for (size_t index = 0; index < changes.size(); ++index) {
    for (const Part part : run.parts(index))
      changes[index] += run.counters(part).allocations + run.counters(part).frees;
  }
  for (const size_t device : hidden) changes[device] = changes[run.map.in_use_index(device)] = 0;
  const size_t busy = std::ranges::count_if(changes, [](uint64_t count) { return count > 200; });
  const size_t used = std::ranges::count_if(changes, [](uint64_t count) { return count > 0; });
  const size_t parts = share * std::max<size_t>({1, busy, used / 8});
  for (size_t index = 0; index < changes.size(); ++index) {
    history.slots.emplace_back(run, index);
    const size_t among = changes[index] > 0 ? parts : parts + hidden.size();
    history.tracks.emplace_back(std::max<size_t>(kMostMoments / among, 600), kMostChanges / among);
  }
  const size_t devices = run.map.devices().size();
  for (size_t device = 0; device < devices; ++device) {
    const size_t leader = highest_of(run, run.parts(device)).process;
    history.leaders.push_back(leader);
    if (hidden.contains(device)) continue;
    history.spans.try_emplace(leader, run.process(leader), kMostSpans / (devices - hidden.size()));
  }
  HistoryReader(run, history).read();
  return history;
}

void add_segment_maps(const Run& run, std::optional<size_t> failure, History& history) {
  const size_t devices = run.map.devices().size();
  const auto add = [&](Part part, uint64_t events, std::optional<size_t> number) {
    const replay::Kept* kept = run.kept(part.process);
    const auto excerpt = kept != nullptr ? kept->moments(events, events) : std::nullopt;
    if (run.is_thinned(part.process) && !excerpt) return;
    const auto segments =
        replay::PoolLayout(excerpt ? excerpt->capture : run.capture, run.sites, part.process)
            .segments_at(events, part.account);
    if (!segments || segments->empty()) return;
    SegmentMap map{run.map.index(part.process, part.account), part.process, number};
    map.draw(*segments, devices - history.hidden.size() + 1);
    history.maps.push_back(std::move(map));
  };
  if (failure) {
    const auto all = analysis::timed_failures(run);
    const analysis::TimedFailure& timed =
        std::next(all.begin(), static_cast<ptrdiff_t>(*failure))->second;
    if (timed.entry.pool) add(timed.part, timed.layout_event, failure);
  }
  for (size_t device = 0; device < devices; ++device) {
    if (history.hidden.contains(device)) continue;
    const Part pool = highest_of(run, run.parts(run.map.in_use_index(device)));
    const format::Account account = format::device_of(pool.account);
    if (run.counters(pool).peak == 0) continue;
    const replay::Kept* kept = run.kept(pool.process);
    add({pool.process, account},
        kept != nullptr ? kept->devices().device(account).fullest_time
                        : run.pools.fullest(pool.process, account).events,
        std::nullopt);
  }
}

}  // namespace gpumem::history

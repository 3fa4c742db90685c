// A capture, replayed once through every analysis. The parts of the report are read off this.
#pragma once

#include "analyzer/replay/failures.h"
#include "analyzer/replay/growth.h"
#include "analyzer/replay/layer_trace.h"
#include "analyzer/replay/peaks.h"
#include "analyzer/replay/pools.h"
#include "analyzer/replay/warmup.h"

namespace gpumem::replay {

enum class Ending : uint8_t { exited, replaced_by_exec, killed, stopped, running };

// One process's share of one of the run's accounts.
struct Part {
  size_t process;
  format::Account account;
};
using Parts = std::vector<Part>;

class Kept;

class Run {
 public:
  Run(const capture::Capture& given, uint64_t warmup_steps);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() = default;

  const capture::Summary& process(size_t index) const { return capture.processes[index]; }
  const format::Totals& totals(size_t process) const { return replay.log(process).totals(); }
  const format::Counters& counters(Part part) const {
    return totals(part.process).counters(part.account);
  }
  // By DeviceMap's index.
  const Parts& parts(size_t index) const { return parts_[index]; }
  report::Level level(size_t index) const;

  bool is_thinned(size_t process) const { return replay.log(process).dropped_events() > 0; }
  // Whether the moment after that many of its events lies before its log.
  bool was_dropped(size_t process, uint64_t events) const {
    return is_thinned(process) && events <= replay.log(process).dropped_events();
  }
  // Null unless it is thinned and has a digest that can be used. It takes a replay, so it is kept.
  const Kept* kept(size_t process) const;
  bool has_pool_totals(const Parts& some) const {
    return std::ranges::any_of(
        some, [&](Part part) { return process(part.process).has_pool_totals(part.account); });
  }
  // At the fullest moment of its largest size. It takes a replay, so each is kept.
  const std::optional<report::Fragmentation>& fragmentation(Part part) const;

  // Whether it has layers or scopes, and all the events that their blocks are read from.
  bool has_trace(size_t index) const {
    const capture::Summary& summary = process(index);
    return summary.knows_layers && !is_thinned(index) &&
           !(summary.layers.empty() && summary.scopes.empty());
  }
  // It takes a replay, and is too large to keep.
  Trace read_trace(size_t index) const {
    return gpumem::replay::read_trace(capture, sites, index, growth.step_of(index).first);
  }

  void read_trace_in_parts(size_t index, const std::function<void(const Trace&)>& take) const {
    gpumem::replay::read_trace_in_parts(capture, sites, index, growth.step_of(index).first, take);
  }

  // Whether the process's bytes are in the report's `current`.
  bool is_last(size_t process) const { return std::ranges::count(last_, process) > 0; }

  const capture::Capture& capture;
  const std::vector<Ending> endings;
  const DeviceMap map;
  const SiteTable sites;
  capture::Replay replay;
  Peaks peaks;
  Peaks latest_peaks;  // as if each killed process had lived to the end
  Holders holders;
  Failures failures;
  Growth growth;
  Warmup warmup;
  Pools pools;

 private:
  std::vector<Parts> parts_;
  std::vector<size_t> last_;
  mutable std::map<size_t, std::shared_ptr<const Kept>> kept_;
  mutable std::map<std::pair<size_t, format::Account>, std::optional<report::Fragmentation>>
      layouts_;
};

}  // namespace gpumem::replay

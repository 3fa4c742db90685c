// The peak after any number of steps, so that a saved report can answer for every --warmup.
//
// A moment counts for a warm-up of N steps once each process that steps, and has memory on the
// device, has ended N. A process that has no steps has no warm-up.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "analyzer/capture/replay.h"
#include "analyzer/replay/device_map.h"
#include "analyzer/replay/growth.h"

namespace gpumem::replay {

class Warmup {
 public:
  Warmup(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites,
         const Growth& growth);
  Warmup(const Warmup&) = delete;
  Warmup& operator=(const Warmup&) = delete;
  ~Warmup() = default;

  // Its process has begun, since events come after an opening.
  auto listener(size_t process) {
    const ProcessState& state = processes_[process];
    return [this, process, any_steps = any_steps_, step = state.scope,
            gauges = std::span(state.gauge_of_site)](const format::Event& event) {
      if (!any_steps) return;
      ++position_;
      if (event.has_site()) {
        add(*gauges[index_of(event.site)], change_of(event).bytes);
      } else if (event.type == format::EventType::scope_close && event.scope() == step) {
        end_step(process, event.address);
      }
    };
  }
  void on_coarse(size_t process, const capture::CoarseLevel& level);
  void on_opening(size_t process, const format::Totals& opening);
  void on_end(size_t process);

  // After the replay. Above 0, it replays again if need be, for the holders after that warm-up.
  void finish(const capture::Replay& replayed, uint64_t warmup);

  // Of a run's account by DeviceMap's index, or of one process's share of it. `whole` is its level
  // over the whole run. Nothing if no process has steps.
  std::optional<std::vector<report::AfterWarmup>> of(size_t index, std::optional<size_t> process,
                                                     const report::Level& whole) const;

 private:
  static constexpr uint64_t kLongest = report::kLongestWarmup;

  struct Moment {
    uint64_t level = 0;
    uint64_t position = 0;
    std::optional<size_t> process = {};  // if only that one's bytes count
    std::optional<Holdings> holders = {};
  };
  // The level of one account over time. The first map.size() gauges are for the run's accounts, and
  // the rest are for each process's share of one.
  struct Gauge {
    size_t index = 0;
    std::optional<size_t> process = {};
    std::vector<size_t> members = {};  // processes
    Gauge* whole = nullptr;            // of which a process's is a share
    uint64_t level = 0;
    uint64_t progress = 0;
    uint64_t high = 0;  // since `progress` last changed
    uint64_t high_position = 0;
    // The highest moment from each amount of progress on. Each is higher than all after it.
    std::map<uint64_t, Moment> peaks = {};
  };
  struct ProcessState {
    format::ScopeId scope = format::ScopeId::none;
    uint64_t last = kLongest;  // the longest warm-up that leaves a step
    uint64_t ended = 0;
    bool alive = false;
    bool thinned = false;
    uint64_t first_seen = 0;  // the first step whose end is in the log
    std::map<format::Account, Gauge*> gauges;
    std::vector<Gauge*> gauge_of_site;
  };
  class HolderPass;

  void add(Gauge& own, uint64_t change) {
    const auto add_to = [&](Gauge& gauge) {
      gauge.level += change;
      if (gauge.level <= gauge.high) return;
      gauge.high = gauge.level;
      gauge.high_position = position_;
    };
    add_to(own);
    add_to(*own.whole);
  }
  void begin(size_t process);
  [[gnu::noinline]] void end_step(size_t process, uint64_t number);
  void advance(size_t process);
  void flush(Gauge& gauge);
  static void add_peak(Gauge& gauge, uint64_t progress, const Moment& moment);
  uint64_t exact_from(const Gauge& gauge) const;

  const capture::Capture& capture_;
  const DeviceMap& map_;
  const SiteTable& sites_;
  bool any_steps_ = false;
  uint64_t position_ = 0;  // how many events, openings and ends have been replayed
  std::vector<ProcessState> processes_;
  std::deque<Gauge> gauges_;
};

}  // namespace gpumem::replay

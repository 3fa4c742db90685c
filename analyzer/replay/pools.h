// What each process's pool took from the driver and what lay outside it, and the moments at which
// its layout is worth a look. An allocation shows that it is a pool's only at its first block, so
// the driver's events wait in a queue; one that shows it later still takes a second replay.
#pragma once

#include <deque>
#include <set>

#include "analyzer/capture/replay.h"
#include "analyzer/replay/device_map.h"
#include "analyzer/replay/site_table.h"
#include "gpumem/base/flat_map.h"

namespace gpumem::replay {

class Pools {
 public:
  Pools(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites);

  void on_event(size_t process, const capture::NumberedEvent& event) {
    if (has_pool_ && event.has_site()) note(process, event);
  }
  void on_opening(size_t /*process*/, const format::Totals& /*opening*/) {}
  void on_coarse(size_t /*process*/, const capture::CoarseLevel& /*level*/) {}
  void on_end(size_t process);
  void finish(const capture::Replay& replayed);

  // Of a device by DeviceMap's index, or of one process's share of it; without the fragmentation.
  // It is right only if none of their events was dropped.
  report::PoolShare share(size_t index, std::optional<size_t> process) const;

  // Whether that framework got memory from the driver that was no pool's.
  bool has_bypassed(size_t process, format::Account device, format::Maker maker) const {
    return has_pool_ && processes_[process].devices[device].bypassers.contains(maker);
  }

  // When the pool was at its largest, and then at its fullest.
  struct Moment {
    uint64_t reserved = 0;
    uint64_t in_use = 0;
    uint64_t events = 0;  // of its process, up to then
  };
  Moment fullest(size_t process, format::Account device) const;

 private:
  struct Change {
    size_t process;
    format::SiteId site;  // none for the process's end
    format::Holding holding;
    bool is_segment;
  };
  struct Allocation {
    uint64_t event;
    uint64_t change;  // among all that have been queued
  };
  struct Share {
    uint64_t reserved = 0;
    uint64_t reserved_peak = 0;
    uint64_t outside = 0;
    uint64_t outside_peak = 0;
    uint64_t outside_peaks = 0;
    std::map<Group, format::PeakHolding> holders;  // outside

    void add_outside(Group group, const format::Holding& change);
  };
  struct DeviceState {
    Moment now;
    Moment fullest;
    Share share;
    std::set<format::Maker> bypassers;
  };
  struct ProcessState {
    std::vector<DeviceState> devices;
    FlatMap<Allocation> allocations;  // the live ones, by name
    uint64_t moving = 0;              // the name in the last move_out
  };

  void start();
  void note(size_t process, const capture::NumberedEvent& event);
  [[gnu::noinline]] void note_driver(size_t process, const capture::NumberedEvent& event);
  void adopt(size_t process, const Allocation& allocation);
  void enqueue(const Change& change);
  void count_oldest();
  void count_end(size_t process);

  const capture::Capture& capture_;
  const DeviceMap& map_;
  const SiteTable& sites_;
  bool has_pool_;  // any process; one that has none lies outside those of the others
  std::vector<ProcessState> processes_;
  std::vector<Share> shares_;  // by device
  std::deque<Change> waiting_;
  uint64_t counted_ = 0;
  std::set<std::pair<size_t, uint64_t>> adopted_late_;  // process and event
};

}  // namespace gpumem::replay

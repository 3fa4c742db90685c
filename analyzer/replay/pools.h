// What each process's pool took from the driver and what lay outside it, and the moments at which
// its layout is worth a look. An allocation shows that it is a pool's only at its first block, so
// the driver's events wait in a queue, until the last such move; one that shows it later still
// takes a second replay.
#pragma once

#include <array>
#include <set>

#include "analyzer/capture/replay.h"
#include "analyzer/replay/device_map.h"
#include "analyzer/replay/growth.h"
#include "analyzer/replay/site_table.h"
#include "gpumem/base/flat_map.h"

namespace gpumem::replay {

// In any process. If so, Pools needs the events' addresses, up to each process's last move.
bool has_pool(const capture::Capture& capture);

class Pools {
 public:
  Pools(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites,
        const Growth& growth);

  auto listener(size_t process) {
    return [this, process, has_pool = has_pool_, devices = std::span(processes_[process].devices),
            sites =
                std::span(capture_.processes[process].sites)](const capture::NumberedEvent& event) {
      const format::Holding change = change_of(event);
      if (!has_pool || change.empty()) return;
      const format::Account account = sites[index_of(event.site)].account;
      if (format::is_in_use(account)) {
        devices[format::device_of(account)].add_in_use(change.bytes, event.number);
      } else if (format::is_device(account)) {
        note_driver(process, event.type, event.site, change, event.address, event.number);
      }
    };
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
  static constexpr size_t kLongestWait = 1 << 14;

  struct Change {
    uint32_t process;
    format::SiteId site;  // none for the process's end
    uint64_t bytes;
    bool adds;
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

    void add_outside(format::PeakHolding& holder, const format::Holding& change);
  };
  struct DeviceState {
    Moment now;
    Moment fullest;
    Share share;
    std::set<format::Maker> bypassers;

    void add_in_use(uint64_t change, uint64_t event) {
      now.in_use += change;
      now.events = event;
      if (std::pair(now.reserved, now.in_use) > std::pair(fullest.reserved, fullest.in_use))
        fullest = now;
    }
  };
  // What a site's memory counts for while it is no segment: its process's share, and the device's.
  struct Outside {
    bool is_known = false;
    bool is_ignored = false;
    bool has_bypassed = false;
    std::array<std::pair<Share*, format::PeakHolding*>, 2> holders = {};
  };
  struct ProcessState {
    std::vector<Outside> sites;
    std::vector<DeviceState> devices;
    FlatMap<Allocation> allocations;  // the live ones, by name
    uint64_t last_move = 0;           // after which none becomes a segment
    uint64_t moving = 0;              // the name in the last move_out
  };

  void start();
  // It takes no event, since the listener would then keep each one in memory.
  [[gnu::noinline]] void note_driver(size_t process, format::EventType type, format::SiteId id,
                                     format::Holding change, uint64_t address, uint64_t number);
  void adopt(size_t process, const Allocation& allocation);
  void enqueue(const Change& change);
  void count(const Change& change);
  void count_waiting();
  void count_outside(size_t process, format::SiteId id, const format::Holding& change);
  std::array<Share*, 2> shares_of(size_t process, format::SiteId site);
  void count_end(size_t process);

  const capture::Capture& capture_;
  const DeviceMap& map_;
  const SiteTable& sites_;
  const Growth& growth_;
  bool has_pool_;  // any process; one that has none lies outside those of the others
  std::vector<ProcessState> processes_;
  std::vector<Share> shares_;    // by device
  std::vector<Change> waiting_;  // a ring
  size_t movers_ = 0;            // processes whose last move is still to come
  uint64_t queued_ = 0;
  uint64_t counted_ = 0;
  std::set<std::pair<size_t, uint64_t>> adopted_late_;  // process and event
};

}  // namespace gpumem::replay

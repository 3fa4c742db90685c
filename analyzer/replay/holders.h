// Who holds each of the run's accounts, over all processes: now, at the simultaneous peak, and by
// library. Where a log was dropped, that process's bytes have no known holder.
#pragma once

#include <deque>
#include <vector>

#include "analyzer/capture/process_log.h"
#include "analyzer/replay/device_map.h"
#include "analyzer/replay/site_table.h"

namespace gpumem::replay {

class Holders {
 public:
  Holders(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites);
  Holders(const Holders&) = delete;
  Holders& operator=(const Holders&) = delete;
  ~Holders() = default;

  auto listener(size_t process) {
    return [sites = std::span(processes_[process].sites)](const format::Event& event) {
      if (!event.has_site()) return;
      SiteState& site = sites[index_of(event.site)];
      add(site, change_of(event));
      if (event.type != format::EventType::free) settle(site);
    };
  }
  void on_coarse(size_t process, const capture::CoarseLevel& level);
  void on_opening(size_t process, const format::Totals& opening);
  void on_end(size_t process);

  // These take DeviceMap's index.
  Holdings now(size_t index) const;
  Holdings now(size_t index, size_t process) const;

  struct AtPeak {
    Holdings holdings;
    std::map<size_t, uint64_t> unknown;  // by process
  };
  AtPeak at_peak(size_t index) const;

  // The most that each group held at any one time.
  Holdings highest(size_t index) const;

  // Each library's own highest level, and its site that held the most at any one time.
  struct LibraryPeak {
    uint64_t bytes = 0;
    Group largest = SiteTable::kUnknown;
    format::Holding largest_holding;
  };
  std::map<std::optional<std::string>, LibraryPeak> library_peaks(size_t index) const;

 private:
  struct Level {
    uint64_t now = 0;
    uint64_t peak = 0;
    uint64_t peaks = 0;

    void settle() {
      if (now <= peak) return;
      peak = now;
      ++peaks;
    }
  };
  // A group in one of the run's accounts, or the unknown part of a process.
  struct Slot {
    size_t index;
    Group group;
    size_t process;
    Level* account;
    Level* library;
    format::PeakHolding held = {};
    format::Holding highest = {};
  };
  struct SiteState {
    Slot* slot;
    format::Holding now;
  };
  struct ProcessState {
    std::vector<SiteState> sites;
    std::map<format::Account, SiteState> unknown;
  };

  static void add(SiteState& site, const format::Holding& change) {
    Slot& slot = *site.slot;
    site.now += change;
    slot.held.add(change, slot.account->peaks);
    slot.account->now += change.bytes;
    slot.library->now += change.bytes;
  }
  // Once all the changes of one moment have been added.
  static void settle(const SiteState& site) {
    Slot& slot = *site.slot;
    if (slot.held.now().bytes > slot.highest.bytes) slot.highest = slot.held.now();
    slot.account->settle();
    slot.library->settle();
  }

  const SiteTable& sites_;
  std::vector<ProcessState> processes_;
  std::vector<std::deque<Slot>> slots_;  // by DeviceMap's index
  std::vector<Level> accounts_;          // likewise
  std::map<std::pair<size_t, std::optional<std::string>>, Level> libraries_;
  Level no_library_;
};

}  // namespace gpumem::replay

// Each account's simultaneous peak over all processes. Where a log was dropped, a process's level
// is known only as a range, and so the peak may be too.
#pragma once

#include <array>
#include <set>
#include <vector>

#include "analyzer/capture/replay.h"
#include "analyzer/replay/device_map.h"

namespace gpumem::replay {

class Peaks {
 public:
  using Range = format::Timeline::Range;

  Peaks(const capture::Capture& capture, const DeviceMap& map)
      : capture_(capture), parts_(capture.processes.size()), sums_(map.size()) {
    for (size_t process = 0; process < parts_.size(); ++process) {
      for (format::Account account = 0; account < format::kAccounts; ++account) {
        const size_t index = map.index(process, account);
        parts_[process][account].sum = index != DeviceMap::kUnused ? &sums_[index] : &unused_;
      }
    }
  }
  Peaks(const Peaks&) = delete;
  Peaks& operator=(const Peaks&) = delete;
  ~Peaks() = default;

  // Events come after an opening, so the process's level is exact.
  auto listener(size_t process) {
    return [&parts = parts_[process],
            sites = std::span(capture_.processes[process].sites)](const format::Event& event) {
      if (!event.has_site()) return;
      Part& part = parts[sites[index_of(event.site)].account];
      part.add(change_of(event).bytes);
      if (event.type != format::EventType::free) part.sum->settle();
    };
  }

  void on_coarse(size_t process, const capture::CoarseLevel& level) {
    set(process, level.account, level.range);
  }

  void on_opening(size_t process, const format::Totals& opening) {
    for (format::Account account = 0; account < format::kAccounts; ++account) {
      const uint64_t level = opening.counters(account).current;
      set(process, account, {level, level});
    }
  }

  // Makes this process's bytes stay to the end of the run.
  void outlive(size_t process) { outliving_.insert(process); }

  void on_end(size_t process) {
    if (outliving_.contains(process)) return;
    for (format::Account account = 0; account < format::kAccounts; ++account)
      set(process, account, {});
  }

  // By DeviceMap's index.
  Range peak(size_t index) const { return sums_[index].peak; }

 private:
  // A level is its low bound and a doubt, since an event changes only the first.
  struct Sum {
    uint64_t low = 0;
    uint64_t doubt = 0;
    Range peak = {};

    void settle() {
      if (low > peak.low) peak.low = low;
      if (low + doubt > peak.high) peak.high = low + doubt;
    }
  };
  // A process's share of a sum.
  struct Part {
    uint64_t low = 0;
    uint64_t doubt = 0;
    Sum* sum = nullptr;

    void add(uint64_t change) {
      low += change;
      sum->low += change;
    }
  };

  void set(size_t process, format::Account account, Range level) {
    Part& part = parts_[process][account];
    const uint64_t doubt = level.high - level.low;
    part.sum->doubt += doubt - std::exchange(part.doubt, doubt);
    part.add(level.low - part.low);
    part.sum->settle();
  }

  const capture::Capture& capture_;
  std::vector<std::array<Part, format::kAccounts>> parts_;
  std::vector<Sum> sums_;
  Sum unused_;
  std::set<size_t> outliving_;
};

}  // namespace gpumem::replay

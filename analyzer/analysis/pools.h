// What each process's pool took from the driver and what lay outside it, and the moments at which
// its layout is worth a look. An allocation shows that it is a pool's only later, at its first
// block, so the driver's events of a process with a pool are kept until the end; they are few.
#pragma once

#include <unordered_map>

#include "analyzer/analysis/device_map.h"
#include "analyzer/analysis/site_table.h"
#include "analyzer/capture/process_log.h"

namespace gpumem::analysis {

class Pools {
 public:
  Pools(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites);

  void on_event(size_t process, const format::Event& event) {
    ProcessState& state = processes_[process];
    ++state.events;
    if (state.has_pool && event.has_site()) note(process, event);
  }
  void on_opening(size_t /*process*/, const format::Totals& /*opening*/) {}
  void on_coarse(size_t /*process*/, const capture::CoarseLevel& /*level*/) {}
  void on_end(size_t process);

  // Of a device by DeviceMap's index, or of one process's share of it; without the fragmentation.
  // It is right only if none of their events was dropped.
  report::PoolShare share(size_t index, std::optional<size_t> process) const;

  // When the pool was at its largest, and then at its fullest.
  struct Moment {
    uint64_t reserved = 0;
    uint64_t in_use = 0;
    uint64_t events = 0;  // of its process, up to then
  };
  Moment fullest(size_t process, format::Account device) const;
  // How many events had come by the process's failure of that number.
  std::optional<uint64_t> events_at_failure(size_t process, uint64_t number) const;

 private:
  struct Change {
    size_t process;
    size_t index;  // kUnused for the process's end
    Group group;
    format::Holding holding;
    bool is_segment;
  };
  struct DeviceState {
    Moment now;
    Moment fullest;
  };
  struct ProcessState {
    bool has_pool = false;  // it or another
    uint64_t events = 0;
    std::vector<DeviceState> devices;
    std::unordered_map<uint64_t, size_t> allocations;  // by name, in `changes_`
    uint64_t moving = 0;                               // the name in the last move_out
    std::vector<uint64_t> failures;
  };

  void note(size_t process, const format::Event& event);

  const capture::Capture& capture_;
  const DeviceMap& map_;
  const SiteTable& sites_;
  std::vector<ProcessState> processes_;
  std::vector<Change> changes_;
};

}  // namespace gpumem::analysis

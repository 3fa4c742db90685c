// The requests that ran out of memory, each with who held the account at that moment.
#pragma once

#include <deque>
#include <vector>

#include "analyzer/replay/holders.h"

namespace gpumem::replay {

class Failures {
 public:
  // So many of a process's first failures are kept, and so many of its last.
  static constexpr size_t kKeptAtEachEnd = 10;

  struct Failure {
    uint64_t number;  // in its process
    format::SiteId site;
    uint64_t time;
    uint64_t size;
    uint64_t allocations;  // as in format::Failure
    uint64_t allocations_anywhere;
    Holdings holders;
    Holdings in_use_holders;
    std::optional<uint64_t> event;  // its number, unless it was dropped
    // The blocks that the device's pool had handed out by then; likewise.
    std::optional<uint64_t> pool_allocations = {};
  };

  Failures(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites,
           const Holders& holders)
      : capture_(capture),
        map_(map),
        sites_(sites),
        holders_(holders),
        processes_(capture.processes.size()) {}

  auto listener(size_t process) {
    return [this, process, &allocations = processes_[process].allocations,
            sites =
                std::span(capture_.processes[process].sites)](const capture::NumberedEvent& event) {
      if (event.type == format::EventType::failure) add(process, event);
      if (event.type == format::EventType::allocation)
        ++allocations[sites[index_of(event.site)].account];
    };
  }
  void on_opening(size_t process, const format::Totals& opening);
  void on_coarse(size_t /*process*/, const capture::CoarseLevel& /*level*/) {}
  void on_end(size_t /*process*/) {}

  // In order. The totals supply the first and the last, if the log has dropped them.
  std::vector<Failure> of(size_t process, const format::Totals& totals) const;

 private:
  struct ProcessState {
    std::array<uint64_t, format::kAccounts> allocations{};
    uint64_t failures = 0;
    std::deque<Failure> kept;
  };

  [[gnu::noinline]] void add(size_t process, const capture::NumberedEvent& event);

  const capture::Capture& capture_;
  const DeviceMap& map_;
  const SiteTable& sites_;
  const Holders& holders_;
  std::vector<ProcessState> processes_;
};

}  // namespace gpumem::replay

// Where a pool's blocks lay in its segments. It replays one process's log by itself, and only up to
// the moments that are asked for, so that no other report pays for a map of every block.
#pragma once

#include <unordered_map>

#include "analyzer/analysis/site_table.h"
#include "analyzer/capture/process_log.h"

namespace gpumem::analysis {

// Of a process none of whose events was dropped.
class PoolLayout {
 public:
  PoolLayout(const capture::Capture& capture, const SiteTable& sites, size_t process);

  // To just after that many events. It never goes back.
  void advance(uint64_t events);
  // From the driver, by then.
  uint64_t taken(format::Account device) const { return taken_[device]; }
  Holdings holders(format::Account account) const;
  uint64_t time() const { return log_.time(); }
  // Nothing if a block lies in no known segment, as in a capture from before the addresses of
  // mapped ones were recorded.
  std::optional<report::Fragmentation> at(uint64_t events, format::Account device);

 private:
  struct Range {
    uint64_t size;
    format::SiteId site;
  };

  void apply(const format::Event& event);
  const capture::SiteRecord& record(format::SiteId site) const {
    return summary_.sites[index_of(site)];
  }

  const capture::Summary& summary_;
  const SiteTable& sites_;
  size_t process_;
  capture::ProcessLog log_;
  uint64_t events_ = 0;
  std::unordered_map<uint64_t, Range> blocks_;
  std::map<uint64_t, Range> segments_;
  std::unordered_map<uint64_t, uint64_t> starts_;  // of segments, by their names in the log
  uint64_t moving_ = 0;
  std::vector<format::Holding> held_ = std::vector<format::Holding>(summary_.sites.size());
  std::array<uint64_t, format::kAccounts> taken_{};
};

// `total` is all that was counted on the card.
report::PoolFailure judge_failure(report::Fragmentation pool, uint64_t requested, uint64_t total,
                                  const capture::DeviceRecord& card);

}  // namespace gpumem::analysis

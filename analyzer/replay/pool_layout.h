// Where a pool's blocks lay in its segments. It replays one process's log by itself, and only up to
// the moments that are asked for, so that no other report pays for a map of every block.
#pragma once

#include <unordered_map>

#include "analyzer/capture/process_log.h"
#include "analyzer/replay/site_table.h"
#include "gpumem/base/flat_map.h"

namespace gpumem::replay {

// For a context and its code, which gpumem does not count and a limit does not take.
inline constexpr uint64_t kLikelyContext = uint64_t{512} << 20;

// Mappings that touch are one segment, since a block may span them.
struct Segment {
  struct Block {
    uint64_t offset;
    uint64_t size;
    Group group;
  };
  uint64_t size = 0;
  std::vector<Block> blocks = {};  // in order
};

class PoolLayout {
 public:
  PoolLayout(const capture::Capture& capture, const SiteTable& sites, size_t process,
             capture::Wanted wanted = {});

  // Goes most of the way to that moment, and reads only the parts of the log that matter to it.
  // It must be the first call, and the log must be whole. blocks_handed_out() then means nothing.
  void approach(uint64_t events, const capture::SegmentStarts& starts);

  // To just after that many events. It never goes back.
  void advance(uint64_t events);
  // From the driver, by then.
  uint64_t taken(format::Account device) const { return taken_[device]; }
  Holdings holders(format::Account account) const;
  uint64_t blocks_handed_out(format::Account device) const { return handed_out_[device]; }
  uint64_t time() const { return time_; }
  // Without the blocks of segments that are unmapped. Nothing if events were dropped, or in a
  // capture from before the addresses of mapped segments were recorded.
  std::optional<std::vector<Segment>> segments_at(uint64_t events, format::Account device);
  std::optional<report::Fragmentation> at(uint64_t events, format::Account device);

 private:
  struct Range {
    uint64_t size;
    format::SiteId site;
  };

  PoolLayout(const capture::Summary& summary, const SiteTable& sites, size_t process,
             capture::ProcessLog log);

  std::vector<bool> sites_with_older_blocks(uint64_t segment, uint64_t events) const;
  void take_step(uint64_t events);
  void start_from(const format::Totals& opening);
  void apply(const format::Event& event, const capture::SiteRecord& site);
  [[gnu::noinline]] void forget_freed_blocks();
  [[gnu::noinline]] void change_segments(format::EventType type, Range range, uint64_t address);
  const capture::SiteRecord& record(format::SiteId site) const {
    return summary_.sites[index_of(site)];
  }

  const capture::Summary& summary_;
  const SiteTable& sites_;
  size_t process_;
  capture::ProcessLog log_;
  uint64_t events_ = 0;
  uint64_t time_ = summary_.start_time;
  // A freed one stays for a while with no site, since its address is likely to be used again.
  FlatMap<Range> blocks_;
  size_t most_blocks_ = 1 << 14;
  std::map<uint64_t, Range> segments_;
  std::unordered_map<uint64_t, uint64_t> starts_;  // of segments, by their names in the log
  uint64_t moving_ = 0;
  std::vector<format::Holding> held_ = std::vector<format::Holding>(summary_.sites.size());
  std::array<uint64_t, format::kAccounts> taken_{};
  std::array<uint64_t, format::kMaxDevices> handed_out_{};
};

enum class Refuser : uint8_t { driver, pool };

// `total` is all that was counted on the card.
report::PoolFailure judge_failure(report::Fragmentation pool, uint64_t requested, uint64_t total,
                                  const capture::DeviceRecord& card, Refuser refuser);

}  // namespace gpumem::replay

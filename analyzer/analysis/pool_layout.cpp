#include "analyzer/analysis/pool_layout.h"

namespace gpumem::analysis {
namespace {

using format::EventType;

constexpr size_t kSegmentsListed = 10;
constexpr size_t kSitesListed = 3;
// For a context and its code, which gpumem does not count and a limit does not take.
constexpr uint64_t kContextAllowance = uint64_t{512} << 20;

struct Stretch {
  uint64_t start;
  uint64_t end;
  bool is_mapped;
};

}  // namespace

PoolLayout::PoolLayout(const capture::Capture& capture, const SiteTable& sites, size_t process)
    : summary_(capture.processes[process]), sites_(sites), process_(process), log_(summary_) {}

void PoolLayout::apply(const format::Event& event) {
  const capture::SiteRecord& site = record(event.site);
  const format::Holding change = change_of(event);
  if (change.count == 0) return;
  held_[index_of(event.site)] += change;
  taken_[site.account] += change.bytes;
  const bool added = change.count == 1;
  if (format::is_in_use(site.account)) {
    if (added) blocks_[event.address] = {event.size, event.site};
    if (!added) blocks_.erase(event.address);
    return;
  }
  if (event.type == EventType::move_out) moving_ = event.address;
  if (site.role != format::Role::pool_segment) return;
  if (event.type == EventType::move_in) starts_[moving_] = event.address;
  const uint64_t start = event.type == EventType::move_in ? event.address : starts_[event.address];
  if (added) segments_[start] = {event.size, event.site};
  if (!added) segments_.erase(start);
}

Holdings PoolLayout::holders(format::Account account) const {
  Holdings holdings;
  for (uint32_t index = 0; index < held_.size(); ++index) {
    if (summary_.sites[index].account == account)
      holdings[sites_.group(process_, format::SiteId{index + 1})] += held_[index];
  }
  return holdings;
}

void PoolLayout::advance(uint64_t events) {
  for (; events_ < events && log_.step() != capture::ProcessLog::Step::end; log_.advance()) {
    if (log_.step() != capture::ProcessLog::Step::event) continue;
    ++events_;
    if (log_.event().has_site()) apply(log_.event());
  }
}

std::optional<report::Fragmentation> PoolLayout::at(uint64_t events, format::Account device) {
  advance(events);
  if (summary_.has_pool_totals(format::in_use_of(device))) return std::nullopt;
  // Mappings that touch are one stretch, since a block may span them.
  std::vector<Stretch> stretches;
  for (const auto& [start, segment] : segments_) {
    if (record(segment.site).account != device) continue;
    const bool is_mapped = record(segment.site).kind == format::Kind::virtual_memory;
    if (!is_mapped || stretches.empty() || !stretches.back().is_mapped ||
        stretches.back().end != start)
      stretches.push_back({start, start, is_mapped});
    stretches.back().end += segment.size;
  }
  std::map<uint64_t, Range> blocks;
  for (const auto& [address, block] : blocks_) {
    if (record(block.site).account == format::in_use_of(device)) blocks.emplace(address, block);
  }

  report::Fragmentation pool;
  std::multimap<uint64_t, std::pair<uint64_t, Holdings>, std::greater<>> pinned;  // by free bytes
  auto block = blocks.begin();
  for (const Stretch& stretch : stretches) {
    Holdings holders;
    uint64_t used = 0;
    uint64_t next = stretch.start;
    for (; block != blocks.end() && block->first < stretch.end; ++block) {
      if (block->first < next || block->second.size > stretch.end - block->first)
        return std::nullopt;
      pool.largest_free = std::max(pool.largest_free, block->first - next);
      next = block->first + block->second.size;
      used += block->second.size;
      holders[sites_.group(process_, block->second.site)] += {block->second.size, 1};
    }
    const uint64_t size = stretch.end - stretch.start;
    pool.largest_free = std::max(pool.largest_free, stretch.end - next);
    pool.reserved += size;
    pool.in_use += used;
    if (used > 0 && used < size) pinned.emplace(size - used, std::pair(size, std::move(holders)));
  }
  if (block != blocks.end() || events_ < events) return std::nullopt;
  for (const auto& [free, segment] : pinned) {
    if (pool.pinned.size() == kSegmentsListed) break;
    pool.pinned.push_back({segment.first, free, sites_.sites(segment.second, kSitesListed)});
  }
  return pool;
}

report::PoolFailure judge_failure(report::Fragmentation pool, uint64_t requested, uint64_t total,
                                  const capture::DeviceRecord& card) {
  const uint64_t outside = total - std::min(total, pool.reserved);
  const uint64_t capacity = card.capacity.value_or(0);
  const uint64_t room =
      capacity - std::min(capacity, card.unlimited_capacity ? 0 : kContextAllowance);
  const auto fits_beside = [&](uint64_t held) { return held <= room && requested <= room - held; };
  const bool fragmented =
      requested <= pool.reserved - pool.in_use ||
      (fits_beside(pool.in_use + outside) && !fits_beside(pool.reserved + outside));
  const char* verdict = fragmented                 ? "fragmented"
                        : fits_beside(pool.in_use) ? "outside_pool"
                                                   : "too_large";
  return {std::move(pool), requested, outside, verdict};
}

}  // namespace gpumem::analysis

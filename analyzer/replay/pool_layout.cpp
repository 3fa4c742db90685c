#include "analyzer/replay/pool_layout.h"

#include "analyzer/base/progress.h"

namespace gpumem::replay {
namespace {

using format::EventType;
using Step = capture::ProcessLog::Step;

constexpr size_t kSegmentsListed = 10;
constexpr size_t kSitesListed = 3;
constexpr uint64_t kShareThatMatters = 20;

struct Stretch {
  uint64_t start;
  uint64_t end;
  bool is_mapped;
};

}  // namespace

PoolLayout::PoolLayout(const capture::Capture& capture, const SiteTable& sites, size_t process,
                       capture::Wanted wanted)
    : PoolLayout(capture.processes[process], sites, process,
                 capture::ProcessLog(capture.processes[process], wanted)) {}

PoolLayout::PoolLayout(const capture::Summary& summary, const SiteTable& sites, size_t process,
                       capture::ProcessLog log)
    : summary_(summary), sites_(sites), process_(process), log_(std::move(log)) {}

inline void PoolLayout::apply(const format::Event& event, const capture::SiteRecord& site) {
  const format::Holding change = change_of(event);
  if (change.count == 0) return;
  held_[index_of(event.site)] += change;
  taken_[site.account] += change.bytes;
  if (!format::is_in_use(site.account)) {
    if (event.type == EventType::move_out || site.role == format::Role::pool_segment)
      change_segments(event.type, {event.size, event.site}, event.address);
  } else if (change.count == 1) {
    ++handed_out_[format::device_of(site.account)];
    if (blocks_.size() > most_blocks_) forget_freed_blocks();
    blocks_.set(event.address, {event.size, event.site});
  } else if (Range* block = blocks_.find(event.address)) {
    block->site = format::SiteId::none;
  }
}

void PoolLayout::forget_freed_blocks() {
  blocks_.erase_if([](uint64_t, const Range& block) { return block.site == format::SiteId::none; });
  most_blocks_ = std::max(most_blocks_, blocks_.size() + blocks_.size() / 4);
}

void PoolLayout::change_segments(EventType type, Range range, uint64_t address) {
  if (type == EventType::move_out) moving_ = address;
  if (record(range.site).role != format::Role::pool_segment) return;
  if (type == EventType::move_in) starts_[moving_] = address;
  const uint64_t start = type == EventType::move_in ? address : starts_[address];
  if (format::change_of({type, range.site, 0, range.size, address}).count == 1) {
    segments_[start] = range;
  } else {
    segments_.erase(start);
  }
}

Holdings PoolLayout::holders(format::Account account) const {
  Holdings holdings;
  for (uint32_t index = 0; index < held_.size(); ++index) {
    if (summary_.sites[index].account == account)
      holdings[sites_.group(process_, format::SiteId{index + 1})] += held_[index];
  }
  return holdings;
}

void PoolLayout::start_from(const format::Totals& opening) {
  for (size_t index = 0; index < held_.size(); ++index)
    held_[index] = opening.sites()[index].held.now();
  for (format::Account account = 0; account < format::kAccounts; ++account)
    taken_[account] = opening.counters(account).current;
}

// One of the log's, or a batch of events up to that many.
[[gnu::flatten]] void PoolLayout::take_step(uint64_t events) {
  if (log_.step() == Step::opening) start_from(log_.opening());
  std::span batch = log_.events();
  if (batch.empty()) return log_.advance();
  const uint64_t further = events - std::min(events, batch[0].number);
  batch = batch.first(std::min<uint64_t>(further, batch.size() - 1) + 1);
  const std::span sites = summary_.sites;
  for (const capture::NumberedEvent& each : batch) {
    by_type(each, [&](const format::Event& event) {
      if (event.has_site()) apply(event, sites[index_of(event.site)]);
    });
  }
  events_ = batch.back().number;
  time_ = batch.back().time;
  log_.advance(batch.size());
}

void PoolLayout::advance(uint64_t events) {
  Progress progress("laying out the pool");
  while (events_ < events && log_.step() != Step::end) {
    if (log_.step() == Step::opening) progress.show(events_, events);
    take_step(events);
  }
}

// By site: whether, after that many events, it has a block from before that segment of the log.
std::vector<bool> PoolLayout::sites_with_older_blocks(uint64_t segment, uint64_t events) const {
  PoolLayout recent(summary_, sites_, process_,
                    capture::ProcessLog(summary_, {.times = false}, segment));
  recent.advance(events);
  recent.forget_freed_blocks();
  recent.blocks_.for_each(
      [&](uint64_t, const Range& block) { --recent.held_[index_of(block.site)].count; });
  std::vector<bool> has_older(held_.size());
  for (size_t index = 0; index < held_.size(); ++index)
    has_older[index] = recent.held_[index].count != 0;
  return has_older;
}

// Most blocks live for less than a step, and those that last, such as weights, have sites of their
// own. So far back in the log, only the events of those sites and of the pool's segments matter.
void PoolLayout::approach(uint64_t events, const capture::SegmentStarts& starts) {
  constexpr ptrdiff_t kRecentSegments = 2;
  const auto after = starts.lower_bound(events);
  if (std::distance(starts.begin(), after) <= 2 * kRecentSegments) return;
  const uint64_t recent = std::prev(after, kRecentSegments)->second;
  const std::vector<bool> has_older = sites_with_older_blocks(recent, events);
  const auto is_idle = [&](const format::Event& event) {
    if (!event.has_site()) return true;
    const capture::SiteRecord& site = record(event.site);
    return format::is_in_use(site.account)
               ? !has_older[index_of(event.site)]
               : site.role != format::Role::pool_segment && event.type != EventType::move_out;
  };
  while (log_.step() != Step::end && log_.segment() < recent) {
    if (log_.step() != Step::opening || !log_.skip_segment_if_all(is_idle)) take_step(UINT64_MAX);
  }
  blocks_.erase_if([&](uint64_t, const Range& block) {
    return block.site == format::SiteId::none || !has_older[index_of(block.site)];
  });
}

std::optional<std::vector<Segment>> PoolLayout::segments_at(uint64_t events,
                                                            format::Account device) {
  advance(events);
  if (events_ < events || log_.dropped_events() > 0 ||
      summary_.has_pool_totals(format::in_use_of(device)))
    return std::nullopt;
  std::vector<Stretch> stretches;
  for (const auto& [start, segment] : segments_) {
    if (record(segment.site).account != device) continue;
    const bool is_mapped = record(segment.site).kind == format::Kind::virtual_memory;
    if (!is_mapped || stretches.empty() || !stretches.back().is_mapped ||
        stretches.back().end != start)
      stretches.push_back({start, start, is_mapped});
    stretches.back().end += segment.size;
  }
  std::vector<Segment::Block> blocks;
  blocks_.for_each([&](uint64_t address, const Range& block) {
    if (block.site != format::SiteId::none &&
        record(block.site).account == format::in_use_of(device))
      blocks.push_back({address, block.size, sites_.group(process_, block.site)});
  });
  std::ranges::sort(blocks, {}, &Segment::Block::offset);
  // Only in a capture that has makers does a block outlast its mapping.
  std::erase_if(blocks, [&](const Segment::Block& block) {
    const auto stretch = std::ranges::upper_bound(stretches, block.offset, {}, &Stretch::end);
    return summary_.sites[0].maker && (stretch == stretches.end() || block.offset < stretch->start);
  });

  std::vector<Segment> segments;
  auto block = blocks.begin();
  for (const Stretch& stretch : stretches) {
    Segment& segment = segments.emplace_back(Segment{stretch.end - stretch.start});
    for (uint64_t next = stretch.start; block != blocks.end() && block->offset < stretch.end;
         ++block) {
      if (block->offset < next || block->size > stretch.end - block->offset) return std::nullopt;
      next = block->offset + block->size;
      segment.blocks.push_back({block->offset - stretch.start, block->size, block->group});
    }
  }
  return block == blocks.end() ? std::optional(std::move(segments)) : std::nullopt;
}

std::optional<report::Fragmentation> PoolLayout::at(uint64_t events, format::Account device) {
  const std::optional<std::vector<Segment>> segments = segments_at(events, device);
  if (!segments) return std::nullopt;
  report::Fragmentation pool;
  std::multimap<uint64_t, const Segment*, std::greater<>> pinned;  // by free bytes
  for (const Segment& segment : *segments) {
    uint64_t used = 0;
    uint64_t next = 0;
    for (const Segment::Block& block : segment.blocks) {
      pool.largest_free = std::max(pool.largest_free, block.offset - next);
      next = block.offset + block.size;
      used += block.size;
    }
    pool.largest_free = std::max(pool.largest_free, segment.size - next);
    pool.reserved += segment.size;
    pool.in_use += used;
    if (used > 0 && used < segment.size) pinned.emplace(segment.size - used, &segment);
  }
  for (const auto& [free, segment] : pinned) {
    if (pool.pinned.size() == kSegmentsListed) break;
    Holdings holders;
    for (const Segment::Block& block : segment->blocks) holders[block.group] += {block.size, 1};
    pool.pinned.push_back({segment->size, free, sites_.sites(holders, kSitesListed)});
  }
  return pool;
}

report::PoolFailure judge_failure(report::Fragmentation pool, uint64_t requested, uint64_t total,
                                  const capture::DeviceRecord& card, Refuser refuser) {
  const uint64_t outside = total - std::min(total, pool.reserved);
  const uint64_t capacity = card.capacity.value_or(0);
  const uint64_t room = capacity - std::min(capacity, card.unlimited_capacity ? 0 : kLikelyContext);
  const auto fits_beside = [&](uint64_t held) { return held <= room && requested <= room - held; };
  // A full pool has some slack too, and a full card a little beside its pool. Either may come to a
  // small request, and winning it back would only move the failure to one of the next.
  const auto matters = [&](uint64_t bytes) {
    return bytes > (refuser == Refuser::pool ? pool.reserved : room) / kShareThatMatters;
  };
  const uint64_t slack = pool.reserved - pool.in_use;
  const bool would_fit_packed = requested <= slack || (fits_beside(pool.in_use + outside) &&
                                                       !fits_beside(pool.reserved + outside));
  const uint64_t denied = fits_beside(pool.reserved) ? room - pool.reserved - requested : 0;
  const char* verdict = "too_large";
  if (would_fit_packed && matters(slack)) {
    verdict = "fragmented";
  } else if (fits_beside(pool.in_use) && refuser == Refuser::pool) {
    verdict = "pool_limit";
  } else if (fits_beside(pool.in_use) && matters(std::max(outside, denied))) {
    verdict = "outside_pool";
  }
  return {std::move(pool), requested, outside, verdict};
}

}  // namespace gpumem::replay

#include "analyzer/cell/live_blocks.h"

#include <algorithm>

#include "gpumem/format/layers.h"

namespace gpumem::cell {

using format::Event;
using format::EventType;
using format::Kind;

void LiveBlocks::on_opening(const format::Totals& opening) {
  for (size_t index = 0; index < held_.size(); ++index)
    held_[index] = opening.sites()[index].held.now();
}

void LiveBlocks::on_event(const capture::NumberedEvent& event) {
  if (event.has_site()) {
    held_[index_of(event.site)] += change_of(event);
    const Kind kind = process_.sites[index_of(event.site)].kind;
    if (kind != Kind::pool_total) change(event, blocks_[kind]);
  } else if (event.type == EventType::block_origin) {
    origin_ = event;
  } else if (event.type == EventType::shape || event.type == EventType::label) {
    const bool in_pool = event.type == EventType::shape || format::labels_pool_block(event.size);
    for (auto& [kind, blocks] : blocks_) {
      if ((kind == Kind::pool_block) == in_pool) add_note(event, blocks);
    }
  }
}

void LiveBlocks::change(const capture::NumberedEvent& event, Blocks& blocks) {
  switch (event.type) {
    case EventType::restore:
    case EventType::restore_teardown:
      if (last_freed_ && last_freed_.key() == event.address) {
        blocks.insert(std::exchange(last_freed_, {}));
      } else {
        blocks.insert_or_assign(event.address, Block{{event, 0}, event.site});
      }
      break;
    case EventType::allocation: {
      const bool in_pool = format::is_in_use(process_.sites[index_of(event.site)].account);
      blocks.insert_or_assign(
          event.address,
          Block{event, event.site, in_pool ? std::exchange(origin_, {}) : std::nullopt});
      break;
    }
    case EventType::free:
    case EventType::teardown: last_freed_ = blocks.extract(event.address); break;
    case EventType::move_out: moving_ = event.address; break;
    case EventType::move_in:
      if (const auto found = blocks.find(moving_); found != blocks.end()) {
        found->second.site = event.site;
        found->second.moved_to = event.address;
      }
      break;
    default: break;
  }
}

void LiveBlocks::add_note(const Event& event, Blocks& blocks) {
  const auto found = blocks.find(event.address);
  if (found == blocks.end()) return;
  // A parameter may be labelled again at every step.
  std::erase_if(found->second.notes, [&](const Event& note) {
    return note.type == event.type &&
           (note.type == EventType::shape || (note.site == event.site && note.size == event.size));
  });
  found->second.notes.push_back(event);
}

std::vector<Event> LiveBlocks::rebirths() const {
  std::vector<const Block*> oldest_first;
  for (const auto& [kind, blocks] : blocks_) {
    for (const auto& [address, block] : blocks) oldest_first.push_back(&block);
  }
  std::ranges::sort(oldest_first, {}, [](const Block* block) {
    return std::pair(block->birth.number, block->birth.address);
  });

  std::vector<Event> events;
  std::vector<format::Holding> rest = held_;
  for (const Block* block : oldest_first) {
    const Event& birth = block->birth;
    format::Holding& unexplained = rest[index_of(block->site)];
    if (unexplained.count == 0 || unexplained.bytes < birth.size) continue;  // a gap in the log
    unexplained += -format::Holding{birth.size, 1};
    // The call that it was made in is over, so it is in no layer and no pass unless it is labelled.
    if (const std::optional<Event>& origin = block->origin) {
      events.push_back({origin->type, format::SiteId::none, 0, origin->size,
                        origin->address / format::kPasses * format::kPasses});
    }
    events.push_back({EventType::allocation, birth.site, 0, birth.size, birth.address});
    if (block->moved_to) {
      events.push_back({EventType::move_out, birth.site, 0, birth.size, birth.address});
      events.push_back({EventType::move_in, block->site, 0, birth.size, *block->moved_to});
    }
    std::ranges::copy(block->notes, std::back_inserter(events));
  }
  // Of these only the site's sum is known. A pool's total has bytes and no blocks.
  for (uint32_t index = 0; index < rest.size(); ++index) {
    auto [bytes, count] = rest[index];
    const format::SiteId site{index + 1};
    if (bytes > 0) events.push_back({EventType::allocation, site, 0, bytes, 0});
    if (bytes > 0 && count == 0) events.push_back({EventType::free, site, 0, 0, 0});
    for (uint64_t made = bytes > 0 ? 1 : 0; made < count; ++made)
      events.push_back({EventType::allocation, site, 0, 0, 0});
  }
  return events;
}

std::vector<format::Holding> LiveBlocks::born_after(uint64_t events) const {
  std::vector<format::Holding> by_site(held_.size());
  for (const auto& [kind, blocks] : blocks_) {
    for (const auto& [address, block] : blocks) {
      if (block.birth.number > events && !block.moved_to)
        by_site[index_of(block.site)] += {block.birth.size, 1};
    }
  }
  return by_site;
}

}  // namespace gpumem::cell

#include "analyzer/snapshots/history.h"

#include <bit>
#include <ranges>
#include <unordered_map>

namespace gpumem::snapshots {
namespace {

constexpr uint64_t kSmallestBlock = 512;
// Up to this a block is small. A large one takes the rest of its room, if that is no more.
constexpr uint64_t kLargestSmallBlock = 1 << 20;

bool is_mapping(const Entry& entry) {
  return entry.action == Action::segment_map || entry.action == Action::segment_unmap;
}
bool adds_segment(const Entry& entry) {
  return entry.action == Action::segment_alloc || entry.action == Action::segment_map;
}
bool is_of_segment(const Entry& entry) {
  return adds_segment(entry) || is_mapping(entry) || entry.action == Action::segment_free;
}

uint64_t rounded_request(uint64_t size, const Rounding& rounding) {
  const int doublings = std::countl_zero(kLargestSmallBlock) - std::countl_zero(size);
  const uint64_t divisions = rounding.divisions[std::clamp(doublings, 0, 15)];
  const uint64_t unit = divisions > 1 && size > kSmallestBlock * divisions
                            ? std::bit_floor(size) / divisions
                            : kSmallestBlock;
  return (size + unit - 1) / unit * unit;
}

class Historian {
 public:
  Historian(const Device& device, const Rounding& rounding) : device_(device), rounding_(rounding) {
    // skip_actions may have left out either half of each free.
    const auto count = [&](Action action) {
      return std::ranges::count(device.trace, action, &Entry::action);
    };
    const auto waiting = std::ranges::count(device.blocks, Action::free_requested, &Entry::action);
    lacks_completions_ =
        count(Action::free_completed) == 0 && count(Action::free_requested) > waiting;
    lacks_requests_ = count(Action::free_requested) == 0 && device.trace.size() > 1;
  }

  History write() {
    find_first_segments();
    for (const auto& [address, segment] : segments_) history_.start.push_back({segment});
    find_first_blocks();
    for (const Entry& entry : device_.trace) play(entry);
    compare_with_last_moment();
    return std::move(history_);
  }

 private:
  struct Block : Entry {
    size_t change = SIZE_MAX;  // that made it, unless it is older than the trace

    bool is_in_use() const { return action == Action::alloc; }
  };

  void each_piece(const Entry& range, auto visit) {
    if (!is_mapping(range)) return visit(range);
    Entry piece = range;
    for (auto cut = std::ranges::lower_bound(cuts_, range.address);
         *cut < range.address + range.size; ++cut) {
      if (pieces_left_-- == 0) throw Contradiction("its mappings are cut into too many pieces");
      piece.address = cut[0];
      piece.size = cut[1] - cut[0];
      visit(piece);
    }
  }

  // One that lies within that range, or the end.
  static auto overlapping(auto& ranges, uint64_t address, uint64_t size) {
    const auto after = ranges.lower_bound(address + size);
    if (after == ranges.begin()) return ranges.end();
    const auto last = std::prev(after);
    return last->first + last->second.size > address ? last : ranges.end();
  }

  void add_segment(Entry segment) {
    if (overlapping(segments_, segment.address, segment.size) != segments_.end())
      throw Contradiction("two segments overlap at {:#x}", segment.address);
    segment.action = is_mapping(segment) ? Action::segment_map : Action::segment_alloc;
    segments_[segment.address] = segment;
  }

  Entry remove_segment(const Entry& range) {
    const auto node = segments_.extract(range.address);
    if (!node || node.mapped().size != range.size || is_mapping(node.mapped()) != is_mapping(range))
      throw Contradiction("the segment at {:#x} is not accounted for", range.address);
    return node.mapped();
  }

  void find_first_segments() {
    for (const std::vector<Entry>* entries : {&device_.segments, &device_.trace}) {
      for (const Entry& entry : *entries | std::views::filter(is_mapping))
        cuts_.insert(cuts_.end(), {entry.address, entry.address + entry.size});
    }
    std::ranges::sort(cuts_);
    cuts_.erase(std::unique(cuts_.begin(), cuts_.end()), cuts_.end());
    for (const Entry& segment : device_.segments)
      each_piece(segment, [&](const Entry& piece) { add_segment(piece); });
    for (const Entry& entry : device_.trace | std::views::reverse) {
      if (!is_of_segment(entry)) continue;
      each_piece(entry, [&](const Entry& piece) {
        if (adds_segment(entry)) remove_segment(piece);
        if (!adds_segment(entry)) add_segment(piece);
      });
    }
  }

  // Those that are freed, or are there at the end, without having been allocated.
  void find_first_blocks() {
    std::unordered_map<uint64_t, bool> is_old;  // of the blocks that are known to be there
    for (Entry entry : device_.trace) {
      if (entry.action == Action::alloc) is_old[entry.address] = false;
      const bool is_request = entry.action == Action::free_requested;
      if (!is_request && entry.action != Action::free_completed) continue;
      entry.action = is_request || lacks_requests_ ? Action::alloc : Action::free_requested;
      if (is_old.try_emplace(entry.address, true).second) add_block(entry);
      if (!is_request || lacks_completions_) is_old.erase(entry.address);
    }
    for (const Entry& block : device_.blocks) {
      const auto known = is_old.find(block.address);
      if (known == is_old.end()) {
        add_block(block);
      } else if (known->second) {
        blocks_.at(block.address).block_size = block.block_size;
        blocks_.at(block.address).stack = block.stack;
      }
    }
    for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
      settle_size(block);
      if (block->second.is_in_use()) hand_out(block->second, history_.start);
    }
  }

  std::map<uint64_t, Block>::iterator add_block(const Entry& entry) {
    if (overlapping(blocks_, entry.address, entry.size) != blocks_.end())
      throw Contradiction("two blocks overlap at {:#x}", entry.address);
    return blocks_.emplace(entry.address, Block{entry}).first;
  }

  void settle_size(std::map<uint64_t, Block>::iterator place) {
    Block& block = place->second;
    const auto first = overlapping(segments_, block.address, 1);
    const auto last = overlapping(segments_, block.address + block.size - 1, 1);
    if (first == segments_.end() || last == segments_.end() ||
        (first != last && !is_mapping(first->second)))
      throw Contradiction("the block at {:#x} lies in no segment", block.address);
    const bool is_mapped = is_mapping(first->second);
    uint64_t room = is_mapped ? UINT64_MAX : first->first + first->second.size - block.address;
    if (++place != blocks_.end()) room = std::min(room, place->first - block.address);
    if (block.block_size == 0 && !rounding_.is_told) {
      const uint64_t size = std::min(rounded_request(block.size, rounding_), room);
      const bool takes_all =
          !is_mapped && size > kLargestSmallBlock &&
          (room - size <= kLargestSmallBlock || size >= rounding_.max_split_size);
      block.block_size = takes_all ? room : size;
    }
    block.block_size = std::clamp(block.block_size, block.size, room);
  }

  void hand_out(const Block& block, std::vector<Change>& changes) {
    changes.push_back({block});
    in_use_ += block.block_size;
    history_.peak_of_blocks = std::max(history_.peak_of_blocks, in_use_);
  }

  void play(const Entry& entry) {
    if (is_of_segment(entry)) {
      each_piece(entry, [&](const Entry& piece) { play_segment(piece); });
    } else if (entry.action == Action::alloc) {
      const auto block = add_block(entry);
      settle_size(block);
      block->second.change = history_.changes.size();
      hand_out(block->second, history_.changes);
    } else if (entry.action == Action::oom) {
      history_.changes.push_back({entry});
    } else {
      play_free(entry);
    }
  }

  void play_segment(Entry piece) {
    if (adds_segment(piece)) {
      add_segment(piece);
    } else if (overlapping(blocks_, piece.address, piece.size) != blocks_.end()) {
      throw Contradiction("the segment at {:#x} is given back with a block in it", piece.address);
    } else {
      piece.stack = remove_segment(piece).stack;
    }
    history_.changes.push_back({piece});
  }

  void play_free(const Entry& entry) {
    const auto place = blocks_.find(entry.address);
    const bool is_request = entry.action == Action::free_requested;
    if (place == blocks_.end() || place->second.size != entry.size ||
        (is_request && !place->second.is_in_use()))
      throw Contradiction("the block that is freed at {:#x} is not accounted for", entry.address);
    Block& block = place->second;
    if (block.is_in_use()) {
      block.action = Action::free_requested;
      block.time = entry.time;
      if (block.change != SIZE_MAX) history_.changes[block.change].freed_at = entry.time;
      history_.changes.push_back({block});
      history_.lacks_requests |= !is_request;
      in_use_ -= block.block_size;
    }
    if (!is_request || lacks_completions_) blocks_.erase(place);
  }

  void compare_with_last_moment() {
    for (const Entry& last : device_.blocks) {
      const auto own = blocks_.extract(last.address);
      const bool is_in_use = last.action == Action::alloc;
      if (own ? own.mapped().size != last.size || (is_in_use && !own.mapped().is_in_use())
              : is_in_use)
        throw Contradiction("the block at {:#x} is not accounted for", last.address);
      if (own && own.mapped().block_size != last.block_size) history_.knows_blocks = false;
      if (own && own.mapped().is_in_use() && !is_in_use) history_.lacks_requests = true;
    }
    for (const auto& [address, block] : blocks_) {
      if (block.is_in_use())
        throw Contradiction("the block at {:#x} is gone, and was never freed", address);
    }
  }

  const Device& device_;
  const Rounding& rounding_;
  bool lacks_requests_;
  bool lacks_completions_;
  History history_;
  std::vector<uint64_t> cuts_;
  uint64_t pieces_left_ = (uint64_t{1} << 22) + 8 * device_.trace.size();
  std::map<uint64_t, Entry> segments_;
  std::map<uint64_t, Block> blocks_;
  uint64_t in_use_ = 0;
};

}  // namespace

History history_of(const Device& device, const Rounding& rounding) {
  return Historian(device, rounding).write();
}

}  // namespace gpumem::snapshots

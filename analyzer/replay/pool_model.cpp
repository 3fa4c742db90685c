#include "analyzer/replay/pool_model.h"

#include <algorithm>
#include <vector>

namespace gpumem::replay {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kSmallestBlock = 512;
constexpr uint64_t kLargestSmall = kMiB;
constexpr uint64_t kSmallSegment = 2 * kMiB;
constexpr uint64_t kLargeSegment = 20 * kMiB;
constexpr uint64_t kSmallestWithOwnSegment = 10 * kMiB;

uint64_t rounded_up(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }
uint64_t page_size(bool is_small) { return is_small ? kSmallSegment : kLargeSegment; }
uint64_t block_size(uint64_t request) {
  return std::max(kSmallestBlock, rounded_up(request, kSmallestBlock));
}
uint64_t segment_size(uint64_t size) {
  return size < kSmallestWithOwnSegment ? page_size(size <= kLargestSmall)
                                        : rounded_up(size, kSmallSegment);
}

}  // namespace

bool PoolModel::is_last(Pieces::const_iterator piece) const {
  const auto next = std::next(piece);
  return next == pieces_.end() || next->first.segment != piece->first.segment;
}

PoolModel::Pieces::iterator PoolModel::best_fit(uint64_t size, bool is_small) {
  const auto& list = free_list(is_small);
  auto best = list.lower_bound({size, {0, 0}});
  if (best == list.end()) return pieces_.end();
  // The end of a segment that can grow counts as the largest.
  if (expandable_ && is_last(pieces_.find(best->second)) && std::next(best) != list.end()) ++best;
  return pieces_.find(best->second);
}

void PoolModel::remove_free(Pieces::iterator piece) {
  free_list(piece->second.is_small).erase({piece->second.size, piece->first});
  pieces_.erase(piece);
}

// Joins it to its free neighbours.
void PoolModel::add_free(Place place, Piece piece) {
  const auto after = pieces_.find({place.segment, place.offset + piece.size});
  if (after != pieces_.end() && after->second.is_free) {
    piece.size += after->second.size;
    remove_free(after);
  }
  if (auto before = pieces_.lower_bound(place); place.offset > 0 && (--before)->second.is_free) {
    place = before->first;
    piece.size += before->second.size;
    remove_free(before);
  }
  piece.is_free = true;
  pieces_[place] = piece;
  free_list(piece.is_small).emplace(piece.size, place);
}

bool PoolModel::add_segment(uint64_t size, bool is_small, uint64_t room) {
  size = segment_size(size);
  if (reserved_ + size > room) release_free_segments();
  if (reserved_ + size > room) return false;
  ++segments_;
  add_free({descend_ ? -segments_ : segments_, 0}, {size, is_small});
  reserved_ += size;
  return true;
}

// The free bytes that cannot be unmapped, since they share a page with a block in use.
uint64_t PoolModel::stranded() const {
  uint64_t bytes = 0;
  for (const bool is_small : {false, true}) {
    const uint64_t page = page_size(is_small);
    for (const auto& [size, place] : free_[is_small ? 1 : 0]) {
      const uint64_t head = std::min(size, rounded_up(place.offset, page) - place.offset);
      bytes += head + (size - head) % page;
    }
  }
  return bytes;
}

// Unmapping may leave no hole that is large enough, so a request may take new pages altogether.
bool PoolModel::can_map(uint64_t size, uint64_t room) const {
  const uint64_t wanted = size + kSmallSegment + kLargeSegment;
  return reserved_ + wanted <= room || in_use_ + stranded() + wanted <= room;
}

void PoolModel::extend_segment(uint64_t size, bool is_small) {
  const uint64_t segment = is_small ? 1 : 0;
  uint64_t& mapped = mapped_[segment];
  if (mapped > 0) {
    const Piece& last = std::prev(pieces_.lower_bound({segment, mapped}))->second;
    if (last.is_free) size -= last.size;
  }
  size = rounded_up(size, page_size(is_small));
  add_free({segment, mapped}, {size, is_small});
  mapped += size;
  reserved_ += size;
}

std::optional<PoolModel::Place> PoolModel::allocate(uint64_t request, uint64_t room) {
  const uint64_t size = block_size(request);
  const bool is_small = size <= kLargestSmall;
  auto found = best_fit(size, is_small);
  // The model keeps pages that the real pool has had to unmap, so a hole may be none.
  const bool may_need_pages = found == pieces_.end() || reserved_ > room;
  if (expandable_ && may_need_pages && !can_map(size, room)) return std::nullopt;
  if (found == pieces_.end()) {
    if (expandable_) extend_segment(size, is_small);
    if (!expandable_ && !add_segment(size, is_small, room)) return std::nullopt;
    found = best_fit(size, is_small);
  }
  const Place place = found->first;
  const uint64_t rest = found->second.size - size;
  const bool splits = is_small || expandable_ ? rest > 0 : rest > kLargestSmall;
  remove_free(found);
  pieces_[place] = {splits ? size : size + rest, is_small, false};
  in_use_ += splits ? size : size + rest;
  if (splits) add_free({place.segment, place.offset + size}, {rest, is_small});
  return place;
}

uint64_t PoolModel::growth_for(uint64_t request) {
  const uint64_t size = block_size(request);
  return best_fit(size, size <= kLargestSmall) != pieces_.end() ? 0 : segment_size(size);
}

void PoolModel::free(Place place) {
  const Piece piece = pieces_.extract(place).mapped();
  in_use_ -= piece.size;
  add_free(place, piece);
}

void PoolModel::release_free_segments() {
  for (auto next = pieces_.begin(); next != pieces_.end();) {
    const auto piece = next++;
    const auto [place, content] = *piece;
    if (!content.is_free || !is_last(piece) || (!expandable_ && place.offset > 0)) continue;
    const uint64_t kept = rounded_up(place.offset, page_size(content.is_small)) - place.offset;
    remove_free(piece);
    if (kept > 0) add_free(place, {kept, content.is_small});
    reserved_ -= content.size - kept;
    if (expandable_) mapped_[place.segment] = place.offset + kept;
  }
}

}  // namespace gpumem::replay

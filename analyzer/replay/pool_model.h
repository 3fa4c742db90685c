// PyTorch's caching allocator with its default settings, for one stream.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace gpumem::replay {

class PoolModel {
 public:
  PoolModel(bool expandable, bool segments_descend)
      : expandable_(expandable), descend_(segments_descend) {}

  struct Place {
    uint64_t segment;
    uint64_t offset;
    auto operator<=>(const Place&) const = default;
  };
  // Nothing if it would have to hold more than `room`, even with its free segments given back.
  std::optional<Place> allocate(uint64_t request, uint64_t room);
  // The bytes that it would now take from the driver for that request.
  uint64_t growth_for(uint64_t request);
  void free(Place place);
  void release_free_segments();

  uint64_t in_use() const { return in_use_; }
  uint64_t reserved() const { return reserved_; }

 private:
  struct Piece {
    uint64_t size;
    bool is_small;
    bool is_free = true;
  };
  using Pieces = std::map<Place, Piece>;

  std::set<std::pair<uint64_t, Place>>& free_list(bool is_small) { return free_[is_small ? 1 : 0]; }
  bool is_last(Pieces::const_iterator piece) const;
  Pieces::iterator best_fit(uint64_t size, bool is_small);
  bool add_segment(uint64_t size, bool is_small, uint64_t room);
  uint64_t stranded() const;
  bool can_map(uint64_t size, uint64_t room) const;
  void extend_segment(uint64_t size, bool is_small);
  void add_free(Place place, Piece piece);
  void remove_free(Pieces::iterator piece);

  bool expandable_;
  bool descend_;
  Pieces pieces_;
  std::set<std::pair<uint64_t, Place>> free_[2];
  uint64_t segments_ = 0;
  uint64_t mapped_[2] = {};  // of the two expandable segments
  uint64_t in_use_ = 0;
  uint64_t reserved_ = 0;
};

}  // namespace gpumem::replay

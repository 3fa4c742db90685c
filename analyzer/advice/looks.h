// Keeps each block's sightings. A look takes the place of the last one of its reach.
#pragma once

#include "analyzer/advice/story.h"
#include "gpumem/base/flat_map.h"

namespace gpumem::advice {

class Looks {
 public:
  using Reach = format::Reach;

  explicit Looks(std::vector<Block>& blocks) : blocks_(blocks) {}

  void begin(Reach reach, Time now) {
    if (reach == Reach::outer) close(Reach::inner, latest_);
    earlier_ = {};
    close(reach, reach == Reach::deep ? now : latest_);
    reach_ = reach;
    now_ = now;
    if (reach != Reach::deep) latest_ = now;
  }

  void add(uint32_t block, uint32_t variable, uint64_t bytes, bool has_graph) {
    std::vector<Sighting>& all = blocks_[block].sightings;
    auto& open = open_[static_cast<size_t>(reach_)];
    const uint64_t key = uint64_t{block} << 32 | variable;
    const uint32_t* known = earlier_.find(key);
    if (known != nullptr && all[*known].bytes == bytes) return open.push_back({block, *known});
    open.push_back({block, static_cast<uint32_t>(all.size())});
    all.push_back({variable, reach_, has_graph, bytes, now_, now_});
  }

  Time latest() const { return latest_; }
  void finish() {
    for (const Reach reach : {Reach::inner, Reach::outer}) close(reach, latest_);
    close(Reach::deep, kForever);
  }

 private:
  void close(Reach reach, Time until) {
    for (const auto [block, number] : std::exchange(open_[static_cast<size_t>(reach)], {})) {
      Sighting& sighting = blocks_[block].sightings[number];
      sighting.until = std::max(sighting.until, until);
      earlier_.set(uint64_t{block} << 32 | sighting.variable, number);
    }
  }

  struct Open {
    uint32_t block;
    uint32_t sighting;
  };
  std::vector<Block>& blocks_;
  std::vector<Open> open_[format::kReaches];
  FlatMap<uint32_t> earlier_;  // what the last look of this reach found, which may go on
  Reach reach_ = Reach::inner;
  Time now_ = 0;
  Time latest_ = 0;  // of a look that was not deep
};

}  // namespace gpumem::advice

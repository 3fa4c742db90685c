// One account's history in a bounded size. Each moment that is kept is a real one, with its exact
// holders. Past the bound, the history is cut into stretches of about equal time and of about
// equally many changes, and each keeps its highest, its lowest and its last moment; so no spike and
// no plateau is lost.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gpumem/format/holding.h"

namespace gpumem::history {

class Track {
 public:
  struct Change {
    uint32_t slot;
    format::Holding holding;
  };
  struct Moment {
    uint64_t time;
    uint64_t level;
    uint64_t number;  // among all, kept or not, from 0
    size_t end;       // of its changes since the moment before
    bool is_pinned;
  };
  struct Series {
    std::vector<Moment> moments;
    std::vector<Change> changes;
  };

  Track(size_t most_moments, size_t most_changes)
      : most_moments_(most_moments), most_changes_(most_changes) {}

  void add(uint32_t slot, const format::Holding& change) {
    if (slot >= sums_.size()) sums_.resize(slot + 1);
    open_.changes.push_back({slot, change});
    level_ += change.bytes;
  }
  // Once all the changes of one moment have been added.
  void settle(uint64_t time) {
    const Moment moment{time, level_, count_++, open_.changes.size(), false};
    open_.moments.push_back(moment);
    if (stretch_of(moment) != stretch_of(open_.moments[0])) close_stretch();
  }
  // A moment that is always kept. Gives its number.
  uint64_t pin(uint64_t time);
  void finish();

  const Series& kept() const { return kept_; }
  uint64_t count() const { return count_; }
  // Of a pinned moment, among the kept ones.
  size_t position_of(uint64_t number) const;

 private:
  std::pair<uint64_t, uint64_t> stretch_of(const Moment& moment) const {
    return {moment.time >> time_shift_, moment.number >> number_shift_};
  }
  void close_stretch();
  void keep(const Series& from, size_t first, size_t end);
  void coarsen();

  size_t most_moments_;
  size_t most_changes_;
  int time_shift_ = 0;
  int number_shift_ = 0;
  uint64_t level_ = 0;
  uint64_t count_ = 0;
  Series open_;
  Series kept_;
  std::vector<format::Holding> sums_;  // by slot; all empty between calls
};

}  // namespace gpumem::history

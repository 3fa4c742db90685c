// Finds and prices the proposals for one story.
#pragma once

#include "analyzer/advice/plan.h"

namespace gpumem::advice {

class Adviser {
 public:
  // `room` is what the card has beside the contexts, if that is known.
  Adviser(const Story& story, const report::Device& device, std::optional<uint64_t> room);

  struct Item {
    const Proposal* proposal;
    report::Advice advice;
  };
  // Those that save enough alone.
  std::vector<Item> items() const { return items_; }
  // Calls visit(time, bytes) at each change of the figure that those proposals lower.
  void each_level(const Choice& choice, const Replay::Visit& visit) const;
  // `has_no_room` if the run did not fit. `choice` gets the plan's proposals.
  std::optional<report::Plan> plan(bool has_no_room, Choice& choice) const;

  // Whether the allocator can be replayed, so that smallest_room() means something.
  bool knows_allocator() const {
    return story_.has_pool ? allocator_.is_modelled : !story_.is_excerpt;
  }
  uint64_t smallest_room(const Choice& choice) const {
    return replay_with(story_, choice, true).smallest_room(allocator_);
  }
  Time peak_time() const { return height_.time; }

 private:
  void propose();
  void drop_those_with_old_blocks(size_t first);
  uint64_t bytes_changed(const Edit& edit, std::optional<Time> time,
                         uint64_t* count = nullptr) const;
  uint64_t saving(const Choice& choice, bool of_peak) const;
  report::Advice priced(const Proposal& proposal) const;

  const Story& story_;
  const report::Device& device_;
  std::optional<uint64_t> room_;
  Replay unchanged_;
  Replay::Height height_;
  Replay::Allocator allocator_;
  Replay::Outcome outcome_;
  uint64_t least_saving_;
  Proposals proposals_;
  std::vector<Item> items_;
};

}  // namespace gpumem::advice

// Plays a story, with some lives changed, through the model of its allocator. A saving is the
// difference between two such replays.
#pragma once

#include <functional>
#include <span>

#include "analyzer/advice/story.h"

namespace gpumem::advice {

struct Edit {
  struct Change {
    Time born = 0;         // no sooner
    Time died = kForever;  // no later
    double scale = 1;      // 0 takes it away
  };
  // Other edits scale it as they do the block that it is like.
  struct Addition {
    uint32_t like;
    Time born;
    Time died;
    double scale = 1;
  };
  std::map<uint32_t, Change> changes;  // by block
  std::vector<Addition> additions;
  bool expands_segments = false;

  // Gives whether that is sooner than it died.
  bool end_at(const Story& story, uint32_t block, Time time) {
    if (time >= story.blocks[block].died) return false;
    changes[block].died = std::min(changes[block].died, time);
    return true;
  }
  bool empty() const { return changes.empty() && !expands_segments; }
};

using Edits = std::span<const Edit* const>;

// The lives of a story with some edits made, in order of time.
class Replay {
 public:
  // `with_fatal_request` adds the request that the story ended at.
  Replay(const Story& story, Edits edits, bool with_fatal_request = false);

  // The sum of the sizes that count, at its highest.
  struct Height {
    uint64_t bytes = 0;
    Time time = 0;
  };
  Height highest() const;
  // Calls visit(time, bytes) at each change of that sum.
  using Visit = std::function<void(Time, uint64_t)>;
  void each_level(const Visit& visit) const;

  struct Outcome {
    uint64_t in_use = 0;
    uint64_t peak = 0;
    uint64_t occupied = 0;  // of a card, which gives out whole pages
    bool fits = true;
    uint64_t next_room = UINT64_MAX;  // the least more room with which it would go otherwise
  };
  struct Allocator {
    bool is_modelled = false;
    bool segments_descend = false;
  };
  // With no `room`, the pool gives back its free segments wherever it did in the run. `visit` gets
  // what it has from the driver after each allocation.
  Outcome play(Allocator allocator, std::optional<uint64_t> room = {},
               const Visit& visit = {}) const;
  // The least of a card, beside the contexts, with which it gets to its end.
  uint64_t smallest_room(Allocator allocator) const;

 private:
  struct Step {
    Time time;
    bool is_birth;
    uint32_t life;

    auto operator<=>(const Step&) const = default;
  };

  const Story& story_;
  std::vector<Life> lives_;
  std::vector<Step> steps_;
  bool expands_;
};

// The model that gives the story's own figures. None does under unusual settings of the allocator.
Replay::Allocator allocator_of(const Story& story, const Replay& unchanged);

}  // namespace gpumem::advice

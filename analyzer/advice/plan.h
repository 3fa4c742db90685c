// The fewest proposals that make a story fit in some room.
#pragma once

#include "analyzer/advice/proposal.h"

namespace gpumem::advice {

using Choice = std::vector<const Proposal*>;

Replay replay_with(const Story& story, const Choice& choice, bool with_fatal_request = false);

struct Way {
  Choice choice;
  bool fits = false;  // if not, those are all that help
};

// Of sets of one size, it takes that which costs least. The likeliest proposals come first.
Way find_way(const Story& story, Replay::Allocator allocator, const Choice& proposals,
             uint64_t room);

}  // namespace gpumem::advice

// The loops of a process, in each of which memory may grow: its steps, its other scopes that
// repeat, PyTorch's training and inference, and calls that repeat where nothing is marked.
#pragma once

#include <set>
#include <vector>

#include "analyzer/capture/summary.h"
#include "analyzer/loops/end_picker.h"
#include "analyzer/loops/period.h"

namespace gpumem::loops {

struct Loop {
  // An evaluation with gradients on is all within one of PyTorch's steps, which waits for a
  // backward pass. Its loop is of forward passes.
  enum class Kind : uint8_t { scope, training, inference, forward_passes, unmarked };

  Kind kind = Kind::scope;
  format::ScopeId scope = format::ScopeId::none;
  format::SiteId site = format::SiteId::none;  // whose allocations mark an unmarked one
  uint64_t count = 0;
  // A few hundred at most, with the first few and the last two.
  std::vector<StepEnd> ends;
  uint64_t first_end_time = 0;
  uint64_t last_end_time = 0;

  bool is_main = false;      // its steps are the process's
  bool is_marked = false;    // by the program, and not by a library or by nobody
  bool is_work = false;      // surely, so it is not the construction of something
  bool is_followed = false;  // by another loop

  bool is_long_enough() const;
  // Whether it has memory to work in, beside what it keeps.
  bool frees_as_it_goes() const;
};

struct ProcessLoops {
  format::ScopeId step = format::ScopeId::none;
  uint64_t steps = 0;
  std::vector<Loop> loops;  // the main one first
  // Those of which too little is left in a thinned log, and after which more was held than before.
  std::vector<std::pair<format::ScopeId, format::Account>> dropped;
  // The accounts in which a loop kept memory, but was one too many to follow.
  std::set<format::Account> past_the_limit;
  std::vector<Call> kept_sizes;  // see Repetitions
  // By site. Ranges with a name for each call, such as `request 17`, make a new site of one line
  // each time, and the first of those stands for them all. Any other site stands for itself.
  std::vector<format::SiteId> first_alike;
  bool is_thinned = false;

  // What this pass learns that lets later ones read less.
  capture::SegmentStarts segments;
  uint64_t last_move = 0;  // by its event's number
};

// It reads the log up to three times, without its times and addresses.
ProcessLoops find_loops(const capture::Summary& process);

}  // namespace gpumem::loops

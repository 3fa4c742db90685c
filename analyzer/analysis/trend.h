// How fast a level grows from step to step, in constant memory and without a visit at each step.
//
// The figure is the least-squares slope of the level at the steps' ends, which also gives the
// mean rate of a leak that comes every tenth step. But one late allocation has a slope too, and so
// has any wobble. So it counts only if the level reaches new heights again and again, still does
// in the second half, and either never falls or rises by much more than it wobbles.
#pragma once

#include <cstdint>

namespace gpumem::analysis {

// The numbers of the steps that are judged; at least three.
struct StepRange {
  uint64_t first = 0;
  uint64_t last = 0;

  uint64_t size() const { return last - first + 1; }
};

class Trend {
 public:
  uint64_t level() const { return level_; }

  // `next` is the step that ends next, or 0 before the first of `steps` has.
  void add(uint64_t change, const StepRange& steps, uint64_t next) {
    if (next > since_) observe_until(steps, next);
    level_ += change;
  }

  // Negative for a level that falls in that way. `evenly` asks for more: four new heights, and
  // no one step that makes over half of the rise.
  int64_t per_step(const StepRange& steps, bool evenly = false) const;

 private:
  struct Direction {
    long double record = 0;
    uint64_t records = 0;
    uint64_t last_record = 0;
    long double largest_move = 0;
  };
  // Steps and levels count from the first that was seen.
  struct Seen {
    uint64_t count = 0;
    uint64_t origin = 0;
    long double latest = 0;
    long double sum = 0;
    long double sum_by_step = 0;
    long double sum_of_squares = 0;
    Direction up;
    Direction down;

    void add(uint64_t level, uint64_t steps);
    int64_t per_step(bool evenly) const;
  };

  [[gnu::noinline]] void observe_until(const StepRange& steps, uint64_t next);

  uint64_t level_ = 0;
  uint64_t since_ = 0;  // the first step that ended at this level
  Seen seen_;           // all but the last step
  uint64_t last_level_ = 0;
};

}  // namespace gpumem::analysis

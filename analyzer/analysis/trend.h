// How fast a level grows from step to step, in constant memory and without a visit at each step.
//
// The figure is the least-squares slope of the level at the steps' ends, which also gives the
// mean rate of a leak that comes every tenth step. But any wobble has some slope, so it counts
// only if the level's floor moved the same way, and did not stop moving early on.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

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

  int64_t per_step(const StepRange& steps) {
    observe_until(steps, steps.last + 1);
    const auto [early, middle, late] = floors_;
    const bool rises = late > early && (late > middle || late > early_ceiling_);
    const bool falls = late < early && late < middle;
    const auto count = static_cast<long double>(steps.size());
    const long double slope = 6 * static_cast<long double>(static_cast<__int128>(weighted_)) /
                              (count * (count * count - 1));
    return (slope > 0 ? rises : falls) ? std::llround(slope) : 0;
  }

 private:
  void observe_until(const StepRange& steps, uint64_t next) {
    const uint64_t from = std::max(std::exchange(since_, next), steps.first);
    next = std::min(next, steps.last + 1);
    if (from >= next) return;
    // A step's weight is twice its distance from the middle. These sums wrap around.
    using Wide = unsigned __int128;
    weighted_ += Wide{next - from} * (Wide{from} + next - 1 - steps.first - steps.last) * level_;
    const uint64_t third = steps.size() / 3;
    const uint64_t edges[] = {steps.first, steps.first + third, steps.last + 1 - third,
                              steps.last + 1};
    for (int part = 0; part < 3; ++part) {
      if (from < edges[part + 1] && next > edges[part])
        floors_[part] = std::min(floors_[part], level_);
    }
    if (from < edges[1]) early_ceiling_ = std::max(early_ceiling_, level_);
  }

  unsigned __int128 weighted_ = 0;
  uint64_t level_ = 0;
  uint64_t since_ = 0;  // the first step that ended at this level
  uint64_t floors_[3] = {UINT64_MAX, UINT64_MAX, UINT64_MAX};  // in each third of the steps
  uint64_t early_ceiling_ = 0;
};

}  // namespace gpumem::analysis

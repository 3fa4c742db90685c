#include "analyzer/analysis/trend.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gpumem::analysis {

// The level at the ends of the next so many steps.
void Trend::Seen::add(uint64_t level, uint64_t steps) {
  if (count == 0) origin = level;
  const auto value = static_cast<long double>(static_cast<int64_t>(level - origin));
  const auto note = [&](Direction& direction, long double sign) {
    const long double largest = direction.largest_move =
        std::max(direction.largest_move, sign * (value - latest));
    if (sign * value > direction.record)
      direction = {sign * value, direction.records + 1, count, largest};
  };
  note(up, 1);
  note(down, -1);
  const auto length = static_cast<long double>(steps);
  sum += length * value;
  sum_by_step += length * (static_cast<long double>(count) + (length - 1) / 2) * value;
  sum_of_squares += length * value * value;
  latest = value;
  count += steps;
}

int64_t Trend::Seen::per_step(bool evenly) const {
  if (count < 3) return 0;
  const auto steps = static_cast<long double>(count);
  const long double covariance = sum_by_step - sum * (steps - 1) / 2;
  const long double slope = covariance / (steps * (steps * steps - 1) / 12);
  const long double explained = slope * covariance;
  const long double unexplained = sum_of_squares - sum * sum / steps - explained;

  // The slope is over three times its standard error.
  const bool clear = explained * (steps - 2) > 9 * unexplained;
  const Direction& along = slope > 0 ? up : down;
  const Direction& against = slope > 0 ? down : up;
  const bool goes_on = along.records >= 2 && along.last_record >= count / 2;
  if (evenly && (along.records < 4 || along.largest_move > along.record / 2)) return 0;
  return goes_on && (clear || against.largest_move == 0) ? std::llround(slope) : 0;
}

void Trend::observe_until(const StepRange& steps, uint64_t next) {
  const uint64_t from = std::max(std::exchange(since_, next), steps.first);
  if (from < std::min(next, steps.last)) seen_.add(level_, std::min(next, steps.last) - from);
  if (from <= steps.last && next > steps.last) last_level_ = level_;
}

int64_t Trend::per_step(const StepRange& steps, bool evenly) const {
  Trend whole = *this;
  if (since_ <= steps.last) whole.observe_until(steps, steps.last + 1);
  Seen seen = whole.seen_;
  seen.add(whole.last_level_, 1);
  // A program may tidy up in its last step, which it would not if it ran on.
  const bool tidied = seen.latest < whole.seen_.latest && whole.seen_.down.largest_move == 0;
  return (tidied ? whole.seen_ : seen).per_step(evenly);
}

}  // namespace gpumem::analysis

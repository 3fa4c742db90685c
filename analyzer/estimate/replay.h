// Plays a model's blocks, at some batch size, through the model of their allocator.
#pragma once

#include "analyzer/estimate/model.h"

namespace gpumem::estimate {

struct Setting {
  uint64_t batch = 1;
  double factor = 1;  // on every size
  bool without_cached = false;
  bool bent = false;  // by what a third run shows
  bool unmatched_fixed = false;
  uint64_t room = UINT64_MAX;
};

// `runs` are the model's. Nothing if it runs out of room, or past any real size.
std::optional<Peaks> replay_peaks(const Replay& replay, const std::vector<Measured>& runs,
                                  const Setting& setting);

// The in-use peak where there is one.
inline uint64_t telling(const Peaks& peaks) {
  return peaks.in_use.value_or(peaks.peak.value_or(0));
}

// How far `value` is from `right`, as a share of that.
double error_of(uint64_t value, uint64_t right);

// Of the batches above `fitting` and below `failing`, one that fits where the next does not; or
// `fitting`, if the next after that does not.
template <class Fits>
uint64_t last_that_fits(uint64_t fitting, uint64_t failing, Fits fits) {
  while (failing - fitting > 1) {
    const uint64_t middle = fitting + (failing - fitting) / 2;
    (fits(middle) ? fitting : failing) = middle;
  }
  return fitting;
}

}  // namespace gpumem::estimate

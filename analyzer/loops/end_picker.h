// Chooses the steps of a long loop at which its memory is read.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "analyzer/loops/trend.h"

namespace gpumem::loops {

// The end of a step.
struct StepEnd {
  uint64_t step = 0;    // from 1
  uint64_t events = 0;  // the process's, up to then
  uint64_t frees = 0;   // likewise, but only those in its log
};

// Keeps one end out of each stretch of steps. It picks at random, since a fixed stride would make a
// slow ramp of a level that goes up and down.
class EndPicker {  // NOLINT(*-random-generator-seed): a report must repeat
 public:
  void add(const StepEnd& end) {
    latest_.push_back(end);
    if (latest_.size() <= 2) return;
    const StepEnd earlier = latest_.front();
    latest_.erase(latest_.begin());
    if (first_.size() <= kWarmUpSteps) return first_.push_back(earlier);
    if (in_stretch_ == 0) {
      picked_.push_back(earlier);
    } else if (random_() % (in_stretch_ + 1) == 0) {
      picked_.back() = earlier;
    }
    if (++in_stretch_ < stride_) return;
    in_stretch_ = 0;
    if (picked_.size() < kMostEnds) return;
    for (size_t index = 0; index < kMostEnds / 2; ++index)
      picked_[index] = picked_[2 * index + random_() % 2];
    picked_.resize(kMostEnds / 2);
    stride_ *= 2;
  }

  std::vector<StepEnd> ends() const {
    std::vector<StepEnd> all = first_;
    for (const auto* some : {&picked_, &latest_}) all.insert(all.end(), some->begin(), some->end());
    return all;
  }

 private:
  static constexpr size_t kMostEnds = 256;

  std::vector<StepEnd> first_;
  std::vector<StepEnd> picked_;
  std::vector<StepEnd> latest_;
  uint64_t stride_ = 1;
  uint64_t in_stretch_ = 0;
  std::minstd_rand random_;
};

}  // namespace gpumem::loops

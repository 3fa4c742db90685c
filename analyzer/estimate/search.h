// Chooses the batch sizes to try, so as to find one that fits where the next does not.
#pragma once

#include <map>

#include "analyzer/estimate/sample.h"

namespace gpumem::estimate {

class Search {
 public:
  explicit Search(uint64_t most) : failing_(most + 1), most_(most) {}

  // Nothing once it is done. Throws if the memory does not depend on the batch.
  std::optional<uint64_t> next();

  // `room` is what the card has for the program's allocations. With no sample the search goes on
  // without an estimate.
  void fitted(uint64_t batch, uint64_t peak, std::optional<Sample> sample, uint64_t room);
  // `wanted` is what it held and what it asked for, when it failed.
  void failed(uint64_t batch, uint64_t wanted) {
    failing_ = batch;
    wanted_ = wanted;
  }

  // 0 if none does.
  uint64_t fitting() const { return fitting_; }

 private:
  std::optional<uint64_t> estimate() const;
  uint64_t without_estimate() const;

  uint64_t fitting_ = 0;
  uint64_t failing_;
  uint64_t most_;
  uint64_t room_ = 0;
  uint64_t wanted_ = 0;
  std::map<uint64_t, uint64_t> peaks_;
  std::map<uint64_t, Sample> samples_;
  unsigned too_low_ = 0;  // how often the estimate has been
  unsigned too_high_ = 0;
};

}  // namespace gpumem::estimate

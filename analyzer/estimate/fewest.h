// Chooses the sizes of a job to try, so as to find one that fits where the one before does not.
#pragma once

#include <optional>
#include <vector>

#include "analyzer/estimate/search.h"

namespace gpumem::estimate {

class Fewest {
 public:
  // Without a unit above 1, the sizes are the powers of two within one host, and then whole hosts.
  // Throws if the range has none.
  Fewest(Range range, uint64_t per_host);

  // Nothing once it is done.
  std::optional<uint64_t> next() const;
  void tried(uint64_t size, bool fits);

  std::optional<uint64_t> fitting() const { return fitting_; }
  std::optional<uint64_t> failing() const { return failing_; }

 private:
  std::vector<uint64_t> open_;  // ascending
  uint64_t per_host_;
  std::optional<uint64_t> fitting_;
  std::optional<uint64_t> failing_;
};

}  // namespace gpumem::estimate

#include "analyzer/estimate/fewest.h"

#include <algorithm>
#include <bit>

#include "analyzer/base/error.h"

namespace gpumem::estimate {

Fewest::Fewest(Range range, uint64_t per_host) : per_host_(per_host) {
  for (uint64_t size = range.least; size <= range.most; size += range.unit) {
    if (range.unit > 1 || size % per_host == 0 || (size < per_host && std::has_single_bit(size)))
      open_.push_back(size);
  }
  if (open_.empty()) {
    throw Error("no whole number of hosts of {} GPUs lies from {} to {}; give --multiple-of",
                per_host, range.least, range.most);
  }
}

std::optional<uint64_t> Fewest::next() const {
  if (open_.empty()) return std::nullopt;
  if (fitting_) return open_[open_.size() / 2];
  const auto enough = std::ranges::lower_bound(open_, failing_ ? 4 * *failing_ : per_host_);
  return enough == open_.end() ? open_.back() : *enough;
}

void Fewest::tried(uint64_t size, bool fits) {
  (fits ? fitting_ : failing_) = size;
  std::erase_if(open_, [&](uint64_t other) { return fits ? other >= size : other <= size; });
}

}  // namespace gpumem::estimate

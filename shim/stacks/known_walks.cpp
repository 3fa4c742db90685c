#include "shim/stacks/known_walks.h"

namespace gpumem::shim {

void KnownWalks::begin() {
  reads_.truncate(kept_);
  is_whole_ = true;
}

WalkId KnownWalks::finish() {
  // A few MiB, for a thread that has thousands of stacks.
  constexpr size_t kMostReads = 1 << 18;
  constexpr size_t kMostWalks = 1 << 14;
  if (reads_.size() > kMostReads || numbers_.size() == kMostWalks) {
    forget();
    return WalkId::none;
  }
  const Branch branch{fork_.read, kept_, static_cast<uint32_t>(reads_.size() - kept_),
                      static_cast<uint32_t>(numbers_.size())};
  if (!is_whole_ || branch.count == 0 || !numbers_.push(std::nullopt) ||
      branches_.set(fork_.key(), branch) == nullptr)
    return WalkId::none;
  kept_ += branch.count;
  return WalkId{forgotten_ + numbers_.size()};
}

void KnownWalks::forget() {
  forgotten_ += numbers_.size();
  numbers_.truncate(0);
  branches_.clear();
  kept_ = 0;
}

}  // namespace gpumem::shim

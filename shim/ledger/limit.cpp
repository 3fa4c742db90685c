// The ledger's part of --limit: whether a request would fit on the smaller card.
#include "shim/ledger/ledger.h"

namespace gpumem::shim {

uint64_t Ledger::room_left(format::Account device) const {
  return limit_ -
         std::min(limit_, recorder_.totals().counters(device).current + set_aside_[device]);
}

bool Ledger::set_aside(format::Account account, uint64_t size) {
  if (!format::is_device(account)) return true;
  if (size > room_left(account)) return false;
  set_aside_[account] += size;
  return true;
}

void Ledger::give_back(format::Account account, uint64_t size) {
  if (format::is_device(account)) set_aside_[account] -= size;
}

bool Ledger::has_room_for_graph(std::span<const GraphStep> steps, bool auto_free) {
  if (limit_ == kNoLimit) return true;
  // What the launch has added so far; it wraps around where it has freed more.
  uint64_t added[format::kMaxDevices] = {};
  const auto free_live = [&](uint64_t address) {
    const auto account = account_of({Space::address, address});
    if (account && format::is_device(*account))
      added[*account] -= find({Space::address, address})->size;
  };
  for (const GraphStep& step : steps) {
    if (auto_free && !step.is_free) free_live(step.address);
  }
  FlatMap<const GraphStep*> made;
  for (const GraphStep& step : steps) {
    if (step.is_free) {
      const GraphStep* const* own = made.find(step.address);
      if (own != nullptr) added[(*own)->place.account] -= (*own)->size;
      if (own == nullptr) free_live(step.address);
    } else if (const format::Account device = step.place.account; format::is_device(device)) {
      made.set(step.address, &step);
      added[device] += step.size;
      if (static_cast<int64_t>(added[device]) > static_cast<int64_t>(room_left(device)))
        return false;
    }
  }
  return true;
}

}  // namespace gpumem::shim

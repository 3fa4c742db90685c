#include "analyzer/replay/pools.h"

namespace gpumem::replay {

using format::EventType;

bool has_pool(const capture::Capture& capture) {
  return std::ranges::any_of(capture.processes, [](const capture::Summary& process) {
    return std::ranges::any_of(process.sites, format::is_in_use, &capture::SiteRecord::account);
  });
}

Pools::Pools(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites,
             const Growth& growth)
    : capture_(capture), map_(map), sites_(sites), growth_(growth), has_pool_(has_pool(capture)) {
  start();
}

void Pools::start() {
  processes_.clear();
  processes_.resize(capture_.processes.size());
  movers_ = 0;
  for (size_t process = 0; has_pool_ && process < processes_.size(); ++process) {
    processes_[process].last_move = growth_.of(process).last_move;
    movers_ += processes_[process].last_move > 0 ? 1 : 0;
    processes_[process].devices.resize(format::kMaxDevices);
    processes_[process].sites.resize(capture_.processes[process].sites.size());
  }
  waiting_.clear();
  queued_ = counted_ = 0;
  shares_.assign(map_.devices().size(), {});
}

void Pools::note_driver(size_t process, EventType type, format::SiteId id, format::Holding change,
                        uint64_t address, uint64_t number) {
  ProcessState& state = processes_[process];
  const capture::SiteRecord& site = capture_.processes[process].sites[index_of(id)];
  DeviceState& device = state.devices[site.account];
  const bool is_segment = site.role == format::Role::pool_segment;
  if (is_segment) device.now.reserved += change.bytes;
  if (type == EventType::move_out) {
    state.moving = address;
  } else if (type == EventType::move_in) {
    const Allocation* allocation = state.allocations.find(state.moving);
    if (is_segment && allocation != nullptr) adopt(process, *allocation);
    if (number == state.last_move && --movers_ == 0) count_waiting();
  } else {
    if (number < state.last_move && change.count == 1) {
      state.allocations.set(address, {number, queued_});
    } else if (number < state.last_move) {
      state.allocations.erase(address);
    }
    enqueue({static_cast<uint32_t>(process), id, change.bytes, change.count == 1,
             is_segment || adopted_late_.contains({process, number})});
  }
}

void Pools::adopt(size_t process, const Allocation& allocation) {
  if (allocation.change >= counted_) {
    waiting_[allocation.change % kLongestWait].is_segment = true;
  } else {
    adopted_late_.emplace(process, allocation.event);
  }
}

void Pools::on_end(size_t process) {
  enqueue({static_cast<uint32_t>(process), format::SiteId::none, 0, false, false});
}

void Pools::enqueue(const Change& change) {
  if (movers_ == 0) return count(change);
  if (waiting_.size() < kLongestWait) {
    waiting_.push_back(change);
  } else {
    count(waiting_[counted_++ % kLongestWait]);
    waiting_[queued_ % kLongestWait] = change;
  }
  ++queued_;
}

inline void Pools::Share::add_outside(format::PeakHolding& holder, const format::Holding& change) {
  holder.add(change, outside_peaks);
  outside += change.bytes;
  if (outside <= outside_peak) return;
  outside_peak = outside;
  ++outside_peaks;
}

std::array<Pools::Share*, 2> Pools::shares_of(size_t process, format::SiteId site) {
  const format::Account device = capture_.processes[process].sites[index_of(site)].account;
  return {&processes_[process].devices[device].share, &shares_[map_.index(process, device)]};
}

void Pools::count_waiting() {
  while (counted_ < queued_) count(waiting_[counted_++ % kLongestWait]);
}

void Pools::count(const Change& change) {
  if (change.site == format::SiteId::none) return count_end(change.process);
  if (!change.is_segment)
    return count_outside(change.process, change.site, {change.bytes, change.adds ? 1 : UINT64_MAX});
  for (Share* share : shares_of(change.process, change.site)) {
    share->reserved += change.bytes;
    share->reserved_peak = std::max(share->reserved_peak, share->reserved);
  }
}

void Pools::count_outside(size_t process, format::SiteId id, const format::Holding& change) {
  Outside& site = processes_[process].sites[index_of(id)];
  const auto device = [&] { return capture_.processes[process].sites[index_of(id)].account; };
  if (!std::exchange(site.is_known, true)) {
    // PyTorch gives back what it got for a block that it could not complete, without a word.
    site.is_ignored =
        sites_.maker(process, id) == format::Maker::pytorch &&
        capture_.processes[process].pools_on(device()).contains(format::Pool::pytorch);
    if (site.is_ignored) return;
    std::ranges::transform(shares_of(process, id), site.holders.begin(), [&](Share* share) {
      return std::pair(share, &share->holders[sites_.group(process, id)]);
    });
  }
  if (site.is_ignored) return;
  if (change.count == 1 && !std::exchange(site.has_bypassed, true))
    processes_[process].devices[device()].bypassers.insert(sites_.maker(process, id));
  for (const auto& [share, holder] : site.holders) share->add_outside(*holder, change);
}

void Pools::count_end(size_t process) {
  const std::vector<DeviceState>& devices = processes_[process].devices;
  for (format::Account device = 0; device < devices.size(); ++device) {
    if (map_.index(process, device) == DeviceMap::kUnused) continue;
    Share& whole = shares_[map_.index(process, device)];
    whole.reserved -= devices[device].share.reserved;
    for (const auto& [group, held] : devices[device].share.holders)
      whole.add_outside(whole.holders[group], -held.now());
  }
}

void Pools::finish(const capture::Replay& replayed) {
  if (!adopted_late_.empty()) {
    start();
    replayed.again(capture_, {.times = false}).run(*this);
  }
  count_waiting();
}

report::PoolShare Pools::share(size_t index, std::optional<size_t> process) const {
  const Share* share = &shares_[index];
  for (format::Account device = 0; process && device < format::kMaxDevices; ++device) {
    if (map_.index(*process, device) == index) share = &processes_[*process].devices[device].share;
  }
  Holdings outside;
  for (const auto& [group, held] : share->holders)
    outside[group] = held.at_peak(share->outside_peaks);
  if (share->outside_peak == 0) outside.clear();
  return {share->reserved_peak, share->outside_peak, sites_.sites(outside), {}};
}

Pools::Moment Pools::fullest(size_t process, format::Account device) const {
  return has_pool_ ? processes_[process].devices[device].fullest : Moment();
}

}  // namespace gpumem::replay

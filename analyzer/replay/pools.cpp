#include "analyzer/replay/pools.h"

namespace gpumem::replay {

using format::EventType;

Pools::Pools(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites)
    : capture_(capture),
      map_(map),
      sites_(sites),
      has_pool_(std::ranges::any_of(capture.processes, [](const capture::Summary& process) {
        return std::ranges::any_of(process.sites, format::is_in_use, &capture::SiteRecord::account);
      })) {
  start();
}

void Pools::start() {
  processes_.clear();
  processes_.resize(capture_.processes.size());
  for (ProcessState& state : processes_) state.devices.resize(has_pool_ ? format::kMaxDevices : 0);
  shares_.assign(map_.devices().size(), {});
}

void Pools::note(size_t process, const capture::NumberedEvent& event) {
  ProcessState& state = processes_[process];
  const capture::SiteRecord& site = capture_.processes[process].sites[index_of(event.site)];
  const format::Holding change = change_of(event);
  if (!format::is_device(format::device_of(site.account)) || change.empty()) return;
  DeviceState& device = state.devices[format::device_of(site.account)];
  if (format::is_in_use(site.account)) {
    device.now.in_use += change.bytes;
    device.now.events = event.number;
    if (std::pair(device.now.reserved, device.now.in_use) >
        std::pair(device.fullest.reserved, device.fullest.in_use))
      device.fullest = device.now;
    return;
  }
  note_driver(process, event);
}

void Pools::note_driver(size_t process, const capture::NumberedEvent& event) {
  ProcessState& state = processes_[process];
  const capture::SiteRecord& site = capture_.processes[process].sites[index_of(event.site)];
  const format::Holding change = change_of(event);
  DeviceState& device = state.devices[site.account];
  const bool is_segment = site.role == format::Role::pool_segment;
  if (is_segment) device.now.reserved += change.bytes;
  if (event.type == EventType::move_out) {
    state.moving = event.address;
  } else if (event.type == EventType::move_in) {
    const Allocation* allocation = state.allocations.find(state.moving);
    if (is_segment && allocation != nullptr) adopt(process, *allocation);
  } else {
    if (change.count == 1) {
      state.allocations.set(event.address, {event.number, counted_ + waiting_.size()});
    } else {
      state.allocations.erase(event.address);
    }
    enqueue({process, event.site, change,
             is_segment || adopted_late_.contains({process, event.number})});
  }
}

void Pools::adopt(size_t process, const Allocation& allocation) {
  if (allocation.change >= counted_) {
    waiting_[allocation.change - counted_].is_segment = true;
  } else {
    adopted_late_.emplace(process, allocation.event);
  }
}

void Pools::on_end(size_t process) { enqueue({process, format::SiteId::none, {}, false}); }

void Pools::enqueue(const Change& change) {
  constexpr size_t kLongestWait = 1 << 14;
  waiting_.push_back(change);
  if (waiting_.size() > kLongestWait) count_oldest();
}

void Pools::Share::add_outside(Group group, const format::Holding& change) {
  holders[group].add(change, outside_peaks);
  outside += change.bytes;
  if (outside <= outside_peak) return;
  outside_peak = outside;
  ++outside_peaks;
}

void Pools::count_oldest() {
  const Change change = waiting_.front();
  waiting_.pop_front();
  ++counted_;
  if (change.site == format::SiteId::none) return count_end(change.process);
  const Group group = sites_.group(change.process, change.site);
  // PyTorch gives back what it got for a block that it could not complete, without a word.
  const capture::Summary& summary = capture_.processes[change.process];
  const format::Account device = summary.sites[index_of(change.site)].account;
  if (!change.is_segment && sites_.maker(change.process, change.site) == format::Maker::pytorch &&
      summary.pools_on(device).contains(format::Pool::pytorch))
    return;
  if (!change.is_segment && change.holding.count == 1) {
    processes_[change.process].devices[device].bypassers.insert(
        sites_.maker(change.process, change.site));
  }
  for (Share* share : {&processes_[change.process].devices[device].share,
                       &shares_[map_.index(change.process, device)]}) {
    if (change.is_segment) {
      share->reserved += change.holding.bytes;
      share->reserved_peak = std::max(share->reserved_peak, share->reserved);
    } else {
      share->add_outside(group, change.holding);
    }
  }
}

void Pools::count_end(size_t process) {
  const std::vector<DeviceState>& devices = processes_[process].devices;
  for (format::Account device = 0; device < devices.size(); ++device) {
    if (map_.index(process, device) == DeviceMap::kUnused) continue;
    Share& whole = shares_[map_.index(process, device)];
    whole.reserved -= devices[device].share.reserved;
    for (const auto& [group, held] : devices[device].share.holders)
      whole.add_outside(group, -held.now());
  }
}

void Pools::finish(const capture::Replay& replayed) {
  if (!adopted_late_.empty()) {
    waiting_.clear();
    start();
    replayed.again(capture_).run(*this);
  }
  while (!waiting_.empty()) count_oldest();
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

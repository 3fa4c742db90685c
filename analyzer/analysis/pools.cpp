#include "analyzer/analysis/pools.h"

namespace gpumem::analysis {

using format::EventType;

Pools::Pools(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites)
    : capture_(capture), map_(map), sites_(sites), processes_(capture.processes.size()) {
  // A process with no pool lies outside those of the others.
  const bool any = std::ranges::any_of(capture.processes, [](const capture::Summary& process) {
    return std::ranges::any_of(process.sites, format::is_in_use, &capture::SiteRecord::account);
  });
  for (ProcessState& state : processes_) {
    state.has_pool = any;
    state.devices.resize(any ? format::kMaxDevices : 0);
  }
}

void Pools::note(size_t process, const format::Event& event) {
  ProcessState& state = processes_[process];
  if (event.type == EventType::failure) return state.failures.push_back(state.events);
  const capture::SiteRecord& site = capture_.processes[process].sites[index_of(event.site)];
  if (!format::is_device(format::device_of(site.account))) return;
  DeviceState& device = state.devices[format::device_of(site.account)];
  const format::Holding change = change_of(event);
  if (format::is_in_use(site.account)) {
    device.now.in_use += change.bytes;
    device.now.events = state.events;
    if (std::pair(device.now.reserved, device.now.in_use) >
        std::pair(device.fullest.reserved, device.fullest.in_use))
      device.fullest = device.now;
    return;
  }

  const bool is_segment = site.role == format::Role::pool_segment;
  if (is_segment) device.now.reserved += change.bytes;
  if (event.type == EventType::move_out) {
    state.moving = event.address;
  } else if (event.type == EventType::move_in) {
    const auto allocation = state.allocations.find(state.moving);
    if (is_segment && allocation != state.allocations.end())
      changes_[allocation->second].is_segment = true;
  } else if (!change.empty()) {
    if (change.count == 1) state.allocations[event.address] = changes_.size();
    changes_.push_back({process, map_.index(process, site.account),
                        sites_.group(process, event.site), change, is_segment});
  }
}

void Pools::on_end(size_t process) {
  changes_.push_back({process, DeviceMap::kUnused, {}, {}, false});
}

report::PoolShare Pools::share(size_t index, std::optional<size_t> process) const {
  // By whether it is a segment; over all, and for each process.
  uint64_t levels[2] = {};
  std::map<size_t, std::array<uint64_t, 2>> own;
  report::PoolShare share;
  size_t outside_end = 0;
  const auto counts = [&](const Change& change) {
    // PyTorch gives back what it got for a block that it could not complete, without a word.
    return change.index == index && (!process || change.process == process) &&
           (change.is_segment || sites_.library(change.group) != "libc10_cuda.so");
  };
  for (size_t number = 0; number < changes_.size(); ++number) {
    const Change& change = changes_[number];
    if (change.index == DeviceMap::kUnused) {
      for (const int kind : {0, 1}) levels[kind] -= std::exchange(own[change.process][kind], 0);
    }
    if (!counts(change)) continue;
    levels[change.is_segment ? 1 : 0] += change.holding.bytes;
    own[change.process][change.is_segment ? 1 : 0] += change.holding.bytes;
    share.reserved_peak = std::max(share.reserved_peak, levels[1]);
    if (levels[0] > share.outside_peak) outside_end = number + 1;
    share.outside_peak = std::max(share.outside_peak, levels[0]);
  }

  std::map<size_t, Holdings> by_process;
  for (const Change& change : std::span(changes_).first(outside_end)) {
    if (change.index == DeviceMap::kUnused) by_process.erase(change.process);
    if (counts(change) && !change.is_segment)
      by_process[change.process][change.group] += change.holding;
  }
  Holdings outside;
  for (const auto& [owner, holdings] : by_process) {
    for (const auto& [group, holding] : holdings) outside[group] += holding;
  }
  share.outside = sites_.sites(outside);
  return share;
}

Pools::Moment Pools::fullest(size_t process, format::Account device) const {
  return processes_[process].has_pool ? processes_[process].devices[device].fullest : Moment();
}

std::optional<uint64_t> Pools::events_at_failure(size_t process, uint64_t number) const {
  const std::vector<uint64_t>& failures = processes_[process].failures;
  return number - 1 < failures.size() ? std::optional(failures[number - 1]) : std::nullopt;
}

}  // namespace gpumem::analysis

#include "analyzer/replay/holders.h"

namespace gpumem::replay {

Holders::Holders(const capture::Capture& capture, const DeviceMap& map, const SiteTable& sites)
    : sites_(sites),
      processes_(capture.processes.size()),
      slots_(map.size()),
      accounts_(map.size()) {
  std::map<std::pair<size_t, Group>, Slot*> slots;
  for (size_t process = 0; process < processes_.size(); ++process) {
    ProcessState& state = processes_[process];
    for (const capture::SiteRecord& record : capture.processes[process].sites) {
      const size_t index = map.index(process, record.account);
      const auto add_slot = [&](Group group, Level& library) {
        return &slots_[index].emplace_back(
            Slot{index, group, process, &accounts_[index], &library});
      };
      const Group group = sites.group(process, static_cast<format::SiteId>(state.sites.size() + 1));
      Slot*& slot = slots[{index, group}];
      if (slot == nullptr) slot = add_slot(group, libraries_[{index, sites.library(group)}]);
      state.sites.push_back({slot, {}});
      if (!state.unknown.contains(record.account))
        state.unknown[record.account] = {add_slot(SiteTable::kUnknown, no_library_), {}};
    }
  }
}

void Holders::on_coarse(size_t process, const capture::CoarseLevel& level) {
  const auto found = processes_[process].unknown.find(level.account);
  if (found == processes_[process].unknown.end()) return;
  SiteState& site = found->second;
  add(site, {level.range.high - site.now.bytes, 0});
  settle(site);
}

void Holders::on_opening(size_t process, const format::Totals& opening) {
  on_end(process);
  std::vector<SiteState>& sites = processes_[process].sites;
  for (size_t index = 0; index < sites.size(); ++index)
    add(sites[index], opening.sites()[index].held.now());
  for (const SiteState& site : sites) settle(site);
}

void Holders::on_end(size_t process) {
  for (SiteState& site : processes_[process].sites) add(site, -site.now);
  for (auto& [account, site] : processes_[process].unknown) add(site, -site.now);
}

Holdings Holders::now(size_t index) const {
  Holdings holdings;
  for (const Slot& slot : slots_[index]) {
    if (!slot.held.now().empty()) holdings[slot.group] += slot.held.now();
  }
  return holdings;
}

Holdings Holders::now(size_t index, size_t process) const {
  Holdings holdings;
  for (const SiteState& site : processes_[process].sites) {
    const Slot& slot = *site.slot;
    if (slot.index == index && !site.now.empty()) holdings[slot.group] += site.now;
  }
  return holdings;
}

Holdings Holders::highest(size_t index) const {
  Holdings holdings;
  for (const Slot& slot : slots_[index]) {
    if (slot.group != SiteTable::kUnknown) holdings[slot.group] = slot.highest;
  }
  return holdings;
}

Holders::AtPeak Holders::at_peak(size_t index) const {
  AtPeak result;
  for (const Slot& slot : slots_[index]) {
    const format::Holding& held = slot.held.at_peak(slot.account->peaks);
    if (held.empty()) continue;
    if (slot.group == SiteTable::kUnknown) {
      result.unknown[slot.process] = held.bytes;
    } else {
      result.holdings[slot.group] = held;
    }
  }
  return result;
}

std::map<std::optional<std::string>, Holders::LibraryPeak> Holders::library_peaks(
    size_t index) const {
  std::map<std::optional<std::string>, LibraryPeak> peaks;
  for (const Slot& slot : slots_[index]) {
    if (slot.group == SiteTable::kUnknown || slot.highest.empty()) continue;
    LibraryPeak& library = peaks[sites_.library(slot.group)];
    if (slot.highest.bytes > library.largest_holding.bytes) {
      library = {slot.library->peak, slot.group, slot.highest};
    }
  }
  return peaks;
}

}  // namespace gpumem::replay

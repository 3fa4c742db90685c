#include "analyzer/compare/diff.h"

#include <fmt/format.h>

#include <map>

#include "analyzer/base/io.h"
#include "analyzer/compare/parting.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/text.h"

namespace gpumem::compare {
namespace {

using report::Device;
using report::DeviceDetail;
using report::Report;
using report::Sites;
using Figure = std::optional<int64_t>;

Figure figure(std::optional<uint64_t> value) {
  return value ? Figure(static_cast<int64_t>(*value)) : std::nullopt;
}

// One run's view of a device, or of other memory.
struct Account {
  Device device;
  bool counts_calls = true;
  std::vector<report::Scope> scopes = {};
  std::optional<std::vector<report::Layer>> layers = {};
};

// Devices first, by host and ordinal; then other memory.
using AccountKey = std::tuple<size_t, size_t, std::string>;

size_t host_number(const Report& report, const std::optional<std::string>& host) {
  std::map<std::string, uint64_t> first_ranks;
  for (const report::Process& process : report.processes) {
    uint64_t& first = first_ranks.try_emplace(process.host, UINT64_MAX).first->second;
    first = std::min(first, process.rank.value_or(UINT64_MAX));
  }
  if (!host) return 0;
  const std::pair own(first_ranks[*host], *host);
  return std::ranges::count_if(
      first_ranks, [&](const auto& other) { return std::pair(other.second, other.first) < own; });
}

std::map<AccountKey, Account> accounts_of(const Report& report) {
  std::map<AccountKey, Account> accounts;
  const report::RunDetail detail = report.detail.value_or(report::RunDetail());
  for (const Device& device : report.devices) {
    Account& account =
        accounts[{host_number(report, device.host), device.device.size(), device.device}];
    account.device = device;
    std::ranges::copy_if(detail.scopes, std::back_inserter(account.scopes), [&](const auto& scope) {
      return scope.device == device.device && scope.host == device.host;
    });
    account.layers = detail.layers;
    if (!account.layers) continue;
    std::erase_if(*account.layers, [&](const report::Layer& layer) {
      return layer.device != device.device || layer.host != device.host;
    });
  }
  for (const auto& [name, level] : render::other_memory(report)) {
    Account& account = accounts[{SIZE_MAX, 0, name}];
    account.counts_calls = false;
    static_cast<report::Level&>(account.device) = *level;
    account.device.device = name;
    const auto held = std::ranges::find(detail.other_memory, name, &report::OtherMemory::memory);
    if (held != detail.other_memory.end())
      static_cast<report::Holders&>(account.device.detail.emplace()) = *held;
  }
  return accounts;
}

// What the run that lacks `other` has in its place.
Account nothing_like(const Account& other) {
  Account none{{}, other.counts_calls};
  if (!other.device.detail) return none;
  DeviceDetail& detail = none.device.detail.emplace();
  detail.leaks.emplace();
  none.layers.emplace();
  if (other.device.detail->in_use) detail.in_use.emplace();
  return none;
}

std::optional<Changes> site_changes(const std::optional<Sites>& before,
                                    const std::optional<Sites>& after) {
  return before && after ? changes(holders_of(*before), holders_of(*after)) : std::nullopt;
}

// The old run and the new, read in the same way.
template <class T>
struct Both {
  const T& before;
  const T& after;

  Pair pair(auto read) const { return {read(before), read(after)}; }
  Pair bytes(auto member) const { return {figure(before.*member), figure(after.*member)}; }
  std::optional<Changes> sites(auto read) const { return site_changes(read(before), read(after)); }
};

std::vector<LibraryDiff> library_changes(const Both<DeviceDetail>& details,
                                         const Both<Report>& runs) {
  std::map<std::optional<std::string>, LibraryDiff> by_name;
  const Pair no_leak =
      details.pair([](const auto& detail) { return detail.leaks ? Figure(0) : Figure(); });
  const auto add = [&](const DeviceDetail& detail, Figure Pair::* side) {
    for (const report::Library& library :
         detail.libraries.value_or(std::vector<report::Library>())) {
      auto name = library.library ? std::optional(unversioned(*library.library)) : std::nullopt;
      // The program is the same one under another name.
      if (!runs.before.command.empty() && !runs.after.command.empty() &&
          name == Path(runs.before.command[0]).filename() && side == &Pair::before)
        name = Path(runs.after.command[0]).filename();
      LibraryDiff& row =
          by_name.try_emplace(name, name, Pair{0, 0}, Pair{0, 0}, no_leak).first->second;
      row.at_peak.*side = figure(library.at_peak);
      row.peak.*side = figure(library.peak);
      row.leaked.*side = figure(library.leaked);
    }
  };
  add(details.before, &Pair::before);
  add(details.after, &Pair::after);
  std::vector<LibraryDiff> rows;
  for (auto& [name, row] : by_name) {
    if (row.at_peak.differs() || row.peak.differs() || row.leaked.differs())
      rows.push_back(std::move(row));
  }
  return rows;
}

std::vector<ScopeDiff> scope_changes(const Both<Account>& accounts, const Pair& in_use) {
  std::vector<ScopeDiff> rows;
  std::map<std::string, size_t> numbers;
  const Pair zero{0, 0};
  const Pair no_pool{in_use.before ? Figure(0) : Figure(), in_use.after ? Figure(0) : Figure()};
  const auto add = [&](const Account& account, Figure Pair::* side) {
    for (const report::Scope& scope : account.scopes) {
      const auto [number, is_new] = numbers.try_emplace(scope.name, rows.size());
      if (is_new) rows.push_back({scope.name, zero, zero, zero, no_pool});
      ScopeDiff& row = rows[number->second];
      row.calls.*side = figure(scope.calls);
      row.peak.*side = figure(scope.peak);
      row.net.*side = scope.net;
      if (scope.in_use) row.in_use_peak.*side = figure(scope.in_use->peak);
    }
  };
  add(accounts.after, &Pair::after);
  add(accounts.before, &Pair::before);
  std::erase_if(rows, [](const ScopeDiff& row) {
    return !row.calls.differs() && !row.peak.differs() && !row.net.differs() &&
           !row.in_use_peak.differs();
  });
  return rows;
}

std::vector<LayerDiff> layer_changes(const Both<std::vector<report::Layer>>& layers) {
  std::vector<LayerDiff> rows;
  std::map<std::string, size_t> numbers;
  const auto add = [&](const std::vector<report::Layer>& all, Figure Pair::* side) {
    for (const report::Layer& layer : all) {
      const auto [number, is_new] = numbers.try_emplace(layer.name, rows.size());
      if (is_new) rows.emplace_back(LayerDiff{layer.name, layer.type}).bytes.fill({0, 0});
      for (const size_t type : report::kLayerTypes) {
        Figure& bytes = rows[number->second].bytes[type].*side;
        bytes = figure(bytes.value_or(0) + layer.bytes[type]);
      }
    }
  };
  add(layers.after, &Pair::after);
  add(layers.before, &Pair::before);
  std::erase_if(
      rows, [](const LayerDiff& row) { return std::ranges::none_of(row.bytes, &Pair::differs); });
  return rows;
}

DeviceDiff device_diff(const Both<Account>& accounts, const Both<Report>& runs) {
  const Both<Device> devices{accounts.before.device, accounts.after.device};
  DeviceDiff diff;
  diff.peak = devices.bytes(&Device::peak);
  diff.current = devices.bytes(&Device::current);
  if (accounts.after.counts_calls) {
    diff.allocations = devices.bytes(&Device::allocations);
    diff.failed_allocations = devices.bytes(&Device::failed_allocations);
    diff.launches = devices.bytes(&Device::launches);
  }
  if (!devices.before.detail || !devices.after.detail) return diff;

  const Both<DeviceDetail> details{*devices.before.detail, *devices.after.detail};
  using Detail = const DeviceDetail&;
  diff.in_use_peak =
      details.pair([](Detail one) { return one.in_use ? figure(one.in_use->peak) : Figure(); });
  if (details.before.kv_cache || details.after.kv_cache) {
    diff.kv_cache = {details.pair([](Detail one) {
                       return one.kv_cache ? figure(one.kv_cache->peak) : Figure();
                     }),
                     details.pair([](Detail one) {
                       return one.kv_cache ? figure(one.kv_cache->bytes_per_token) : Figure();
                     })};
  }
  diff.leaked =
      details.pair([](Detail one) { return one.leaks ? figure(bytes_of(*one.leaks)) : Figure(); });
  diff.growth_per_step = details.pair([](Detail one) { return one.growth_per_step; });
  diff.at_peak = details.sites([](Detail one) { return one.at_peak; });
  diff.leaks = details.sites([](Detail one) { return one.leaks; });
  diff.in_use_at_peak = details.sites(
      [](Detail one) { return one.in_use ? std::optional(one.in_use->at_peak) : std::nullopt; });
  diff.libraries = library_changes(details, runs);
  diff.scopes = scope_changes(accounts, diff.in_use_peak);
  if (accounts.before.layers && accounts.after.layers)
    diff.layers = layer_changes({*accounts.before.layers, *accounts.after.layers});
  return diff;
}

Side side_of(const Report& report, const char* which, std::vector<std::string>& warnings) {
  for (const std::string& reason : report.reasons)
    warnings.push_back(fmt::format("the {} run is UNRELIABLE: {}", which, reason));
  if (const auto why = render::why_incomplete(report))
    warnings.push_back(fmt::format("the {} run may be incomplete: {}", which, *why));
  for (const Device& device : report.devices) {
    if (device.snapshot && device.snapshot->trace != "whole") {
      warnings.push_back(fmt::format(
          "the {} snapshot lacks the start of the run on {}, which may have had a higher peak{}",
          which, render::device_label(device.device, device.host),
          device.snapshot->sizes == "requested" ? ", and its bytes in use are those requested"
                                                : ""));
    }
    if (!device.peak_bounds) continue;
    warnings.push_back(fmt::format("the {} run's peak on {} is only known to be {}", which,
                                   render::device_label(device.device, device.host),
                                   render::peak_text(device)));
  }
  return {report.command, report.simulated ? std::optional(report.simulated->gpu) : std::nullopt,
          report.unreliable};
}

}  // namespace

Diff diff(const Report& before, const Report& after) {
  Diff result;
  result.before = side_of(before, "old", result.warnings);
  result.after = side_of(after, "new", result.warnings);
  // A snapshot does not say whether it was.
  const bool is_one_simulated = before.simulated.has_value() != after.simulated.has_value() &&
                                !before.is_of_snapshots() && !after.is_of_snapshots();
  if (before.is_of_snapshots() != after.is_of_snapshots()) {
    result.warnings.emplace_back(
        "only one of the runs is a snapshot, which sees nothing outside PyTorch's pool and names "
        "sites in its own way; compare their in-use peaks");
  }
  if (is_one_simulated)
    result.warnings.emplace_back(
        "only one of the runs was simulated, which may be the whole difference");

  const std::map<AccountKey, Account> earlier = accounts_of(before);
  const std::map<AccountKey, Account> later = accounts_of(after);
  std::map<AccountKey, const Account*> all;
  for (const auto* accounts : {&earlier, &later}) {
    for (const auto& [key, account] : *accounts) all[key] = &account;
  }
  for (const auto& [key, account] : all) {
    const Account none = nothing_like(*account);
    const Account& old = earlier.contains(key) ? earlier.at(key) : none;
    const Account& now = later.contains(key) ? later.at(key) : none;
    DeviceDiff& device = result.devices.emplace_back(device_diff({old, now}, {before, after}));
    if (before.is_of_snapshots() != after.is_of_snapshots()) {
      // The snapshot's would read as 0.
      device.libraries = {};
      device.scopes = {};
    }
    device.device = account->device.device;
    device.host = account->device.host;
    device.host_before = old.device.host;
    if (&old == &none || &now == &none) device.only_in = &old == &none ? "after" : "before";
    if (is_one_simulated && account->counts_calls && !device.only_in)
      device.parts = parts_of(before, old.device, after, now.device);
    if (old.device.name && now.device.name && old.device.name != now.device.name) {
      result.warnings.push_back(fmt::format("{} was {} and is now {}", device.device,
                                            *old.device.name, *now.device.name));
    }
  }
  return result;
}

}  // namespace gpumem::compare

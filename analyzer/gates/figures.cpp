#include "analyzer/gates/figures.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/render/text.h"
#include "analyzer/report/frames.h"

namespace gpumem::gates {
namespace {

using report::Device;
using report::Report;
using report::Site;
using report::Sites;

constexpr const char* kDropped = "early events were dropped; raise --max-capture";

Figure exactly(uint64_t bytes, Sites sites = {}) { return {bytes, bytes, "", std::move(sites)}; }
Figure unknown(std::string why) { return {0, UINT64_MAX, std::move(why)}; }

Figure peak_of(const report::Level& level, const Sites& sites,
               const std::string& why_inexact = kDropped) {
  if (!level.peak_bounds || level.peak_bounds->empty()) return exactly(level.peak, folded(sites));
  return {std::min(level.peak_bounds->front(), level.peak), level.peak, why_inexact, sites};
}

Figure leak_of(const Report& report, const Device& device) {
  if (device.detail && device.detail->leaks)
    return exactly(bytes_of(*device.detail->leaks), *device.detail->leaks);
  if (device.snapshot) return unknown("a snapshot does not show the program's end");
  if (report.detail && report.detail->stopped)
    return unknown("the program " + render::outcome(report));
  return unknown("a process was killed, or is still running");
}

Figure growth_figure(const report::Holders& holders) {
  if (!holders.growth_per_step) {
    return unknown(holders.growth_doubt.value_or(
        "that takes six steps or more: PyTorch's, NVTX ranges, gpumem scopes, or allocations that "
        "repeat"));
  }
  Figure figure =
      exactly(std::max<int64_t>(*holders.growth_per_step, 0), holders.growing.value_or(Sites()));
  figure.steps = holders.growth_steps.value_or("");
  if (holders.growth_doubt) {
    figure.high = UINT64_MAX;
    figure.doubt = *holders.growth_doubt;
  }
  return figure;
}

std::optional<Figure> why_no_pool(const Report& report, bool has_pool) {
  if (!has_pool) return unknown("no pool reported what it hands out");
  if (report.has_finding(FindingKind::pool_report_ignored))
    return unknown("a pool reported blocks that made no sense");
  return std::nullopt;
}

// Of the sites that `is_ours` takes. Those that cannot be told may be ours too.
template <class IsOurs, class CannotTell>
Figure share_of(Figure whole, IsOurs is_ours, CannotTell cannot_tell) {
  if (!whole.is_exact()) return whole;
  Figure share = exactly(0);
  for (Site& site : whole.sites) {
    if (cannot_tell(site)) {
      share.high += site.bytes;
      share.doubt = "some bytes have no known site";
    } else if (is_ours(site)) {
      share.low += site.bytes;
      share.high += site.bytes;
      share.sites.push_back(std::move(site));
    }
  }
  return share;
}

Figure seen_figure(const Report& report, const Device& device, Kind kind) {
  if (kind == Kind::peak) {
    const Sites unattributed{{device.peak, {}, {}, {}, {}}};
    return peak_of(device, device.detail ? device.detail->at_peak : unattributed);
  }
  if (!device.detail) return unknown("the run was recorded by a gpumem that did not know it");
  const report::DeviceDetail& detail = *device.detail;
  if (kind == Kind::leak) return leak_of(report, device);
  if (kind == Kind::in_use) {
    const report::InUse pool = detail.in_use.value_or(report::InUse());
    const frameworks::Framework* coarse =
        report.has_finding(FindingKind::thinned) ? nullptr : pool.source.with_only_totals();
    const std::string why_inexact =
        coarse != nullptr ? fmt::format("{} gives only its peak over the whole run", coarse->title)
                          : kDropped;
    return why_no_pool(report, detail.in_use.has_value())
        .value_or(peak_of(pool, pool.at_peak, why_inexact));
  }
  if (device.snapshot && !detail.growth_per_step && !detail.growth_doubt)
    return unknown("in a snapshot, that takes six steps of an optimizer or more");
  return growth_figure(detail);
}

// Why the true figure may be higher than a snapshot's, or null.
const char* why_higher(const report::SnapshotTrace& snapshot, Kind kind) {
  if (kind != Kind::in_use) return "it cannot see memory outside PyTorch's pool";
  if (snapshot.trace == "none") return "it has no trace of what came before its moment";
  if (snapshot.trace != "whole") return "its trace lacks the start of the run";
  return snapshot.sizes != "blocks" ? "the sizes of its blocks are not known" : nullptr;
}

}  // namespace

std::string Figure::text() const {
  if (is_exact()) return human_size(low);
  if (high == UINT64_MAX) return "at least " + human_size(low);
  const auto [least, most] = both_sizes(low, high);
  return fmt::format("between {} and {}", least, most);
}

Figure figure_of(const Report& report, const Device& device, Kind kind) {
  Figure figure = seen_figure(report, device, kind);
  const char* why = device.snapshot ? why_higher(*device.snapshot, kind) : nullptr;
  if (why == nullptr || figure.is_unknown()) return figure;
  figure.high = UINT64_MAX;
  figure.doubt = fmt::format("the snapshot shows {}, but {}", human_size(figure.low), why);
  return figure;
}

Figure figure_of(const Report& report, const Device& device, const report::Scope& scope,
                 Kind kind) {
  if (kind == Kind::peak) return exactly(scope.peak);
  if (kind == Kind::in_use) {
    return why_no_pool(report, scope.in_use.has_value())
        .value_or(exactly(scope.in_use.value_or(report::ScopeLevel()).peak));
  }
  const auto is_within = [&](const Site& site) {
    return site.scope && (*site.scope + "/").starts_with(scope.name + "/");
  };
  return share_of(leak_of(report, device), is_within, [](const Site& site) { return !site.count; });
}

Figure figure_of(const Report& report, const Device& device, const report::Library& library,
                 Kind kind) {
  if (kind == Kind::leak) {
    return share_of(
        leak_of(report, device), [&](const Site& site) { return site.library == library.library; },
        [](const Site& site) { return !site.library; });
  }
  const Sites largest = library.largest ? Sites{*library.largest} : Sites();
  if (!library.peak) return {library.at_peak, UINT64_MAX, kDropped, largest};
  Figure peak = exactly(*library.peak, largest);
  if (!device.detail || !device.detail->libraries) return peak;
  for (const report::Library& other : *device.detail->libraries) {
    if (other.library) continue;
    peak.high += other.peak.value_or(other.at_peak);
    peak.doubt = "some bytes have no known site";
  }
  return peak;
}

std::vector<Device> other_devices(const Report& report) {
  std::vector<Device> all;
  for (const auto& [name, level] : render::other_memory(report)) {
    Device& device = all.emplace_back();
    static_cast<report::Level&>(device) = *level;
    device.device = name;
    if (!report.detail) continue;
    for (const report::OtherMemory& other : report.detail->other_memory) {
      if (other.memory == name) static_cast<report::Holders&>(device.detail.emplace()) = other;
    }
  }
  return all;
}

}  // namespace gpumem::gates

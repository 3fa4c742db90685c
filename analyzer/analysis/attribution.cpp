#include "analyzer/analysis/attribution.h"

#include <fmt/format.h>

#include "analyzer/analysis/frameworks.h"
#include "analyzer/analysis/growth_report.h"
#include "analyzer/analysis/kept_report.h"
#include "analyzer/base/strings.h"

namespace gpumem::analysis {
namespace {

using capture::SiteRecord;
using format::Holding;
using format::SiteTotals;

constexpr std::pair<const char*, format::Account> kOtherAccounts[] = {{"managed", format::kManaged},
                                                                      {"pinned", format::kPinned}};

// One of the run's accounts, or one process's share of it.
struct View {
  replay::Parts parts;
  report::Level level;
  std::optional<size_t> index;
};

View view_of(const replay::Run& run, size_t index) {
  return {run.parts(index), run.level(index), index};
}

View view_of(const replay::Run& run, replay::Part part) {
  return {{part}, {run.counters(part).current, run.counters(part).peak, {}}, std::nullopt};
}

template <class Pick>
replay::Holdings gather(const replay::Run& run, const replay::Parts& parts, Pick pick) {
  replay::Holdings holdings;
  for (const replay::Part part : parts)
    run.sites.add(holdings, part.process, run.totals(part.process), part.account, pick);
  return holdings;
}

uint64_t bytes_of(const replay::Holdings& holdings) {
  uint64_t bytes = 0;
  for (const auto& [group, holding] : holdings) bytes += holding.bytes;
  return bytes;
}

void add_own_peak(const replay::Run& run, replay::Part part, replay::Holdings& holdings) {
  const format::Totals& totals = run.totals(part.process);
  run.sites.add(holdings, part.process, totals, part.account,
                [&](const SiteTotals& site, const SiteRecord&) { return totals.at_peak(site); });
}

// A process's own peak is known whatever was dropped, so that is used wherever it will do.
replay::Holdings at_peak(const replay::Run& run, const View& view) {
  replay::Holdings holdings;
  const auto alone = std::ranges::find(view.parts, view.level.peak,
                                       [&](replay::Part part) { return run.counters(part).peak; });
  const bool shared = std::ranges::count_if(view.parts, [&](replay::Part part) {
                        return run.counters(part).peak > 0;
                      }) > 1;
  if (view.index && shared) {
    replay::Holders::AtPeak replayed = run.holders.at_peak(*view.index);
    holdings = std::move(replayed.holdings);
    for (const replay::Part part : view.parts) {
      const uint64_t unknown = replayed.unknown[part.process];
      if (unknown == run.counters(part).peak) {
        add_own_peak(run, part, holdings);
      } else {
        holdings[replay::SiteTable::kUnknown].bytes += unknown;
      }
    }
  }
  if (bytes_of(holdings) != view.level.peak && alone != view.parts.end()) {
    holdings.clear();
    add_own_peak(run, *alone, holdings);
  }
  // Only a damaged capture gets here with a wrong sum.
  if (bytes_of(holdings) > view.level.peak) holdings.clear();
  holdings[replay::SiteTable::kUnknown].bytes += view.level.peak - bytes_of(holdings);
  return holdings;
}

Holding never_freed(const SiteTotals& site, const SiteRecord& /*record*/) {
  return Holding(site.held.now()) += site.torn_down;
}

// Nothing if a process that had some of this memory did not get to its end.
std::optional<replay::Holdings> leaks(const replay::Run& run, const replay::Parts& parts) {
  for (const replay::Part part : parts) {
    const replay::Ending ending = run.endings[part.process];
    const bool ended =
        ending == replay::Ending::exited || ending == replay::Ending::replaced_by_exec;
    if (!ended && (format::is_device(part.account) || run.counters(part).allocations > 0))
      return std::nullopt;
  }
  replay::Holdings holdings;
  for (const replay::Part part : parts) {
    const SiteRecord* first = run.process(part.process).sites.data();
    run.sites.add(holdings, part.process, run.totals(part.process), part.account,
                  [&](const SiteTotals& site, const SiteRecord& record) {
                    const auto id = static_cast<format::SiteId>(&record - first + 1);
                    const bool is_leak = record.role == format::Role::pool_segment
                                             ? has_no_cache(run.sites.maker(part.process, id))
                                             : record.role == format::Role::plain &&
                                                   !is_frameworks_cache(run, part.process, id);
                    return is_leak ? never_freed(site, record) : Holding{};
                  });
  }
  return holdings;
}

bool is_thinned(const replay::Run& run, const View& view) {
  return std::ranges::any_of(view.parts,
                             [&](replay::Part part) { return run.is_thinned(part.process); });
}

std::vector<report::Library> libraries(const replay::Run& run, const View& view,
                                       const replay::Holdings& held,
                                       const std::optional<replay::Holdings>& leaked) {
  std::map<std::optional<std::string>, report::Library> by_name;
  const bool thinned = is_thinned(run, view);
  for (const auto& [name, peak] : run.holders.library_peaks(view.index.value_or(0))) {
    if (!thinned) by_name[name].peak = peak.bytes;
    by_name[name].largest = run.sites.site(peak.largest, peak.largest_holding);
  }
  for (const auto& [group, holding] : held) {
    if (!holding.empty()) by_name[run.sites.library(group)].at_peak += holding.bytes;
  }
  for (const auto& [group, holding] : leaked.value_or(replay::Holdings())) {
    std::optional<uint64_t>& bytes = by_name[run.sites.library(group)].leaked;
    bytes = bytes.value_or(0) + holding.bytes;
  }
  std::vector<report::Library> all;
  for (auto& [name, library] : by_name) {
    library.library = name;
    if (leaked) library.leaked = library.leaked.value_or(0);
    all.push_back(std::move(library));
  }
  std::ranges::stable_sort(all, std::greater(), [](const report::Library& library) {
    return std::pair(library.at_peak, library.peak);
  });
  return all;
}

replay::Part pool_of(replay::Part part) { return {part.process, format::in_use_of(part.account)}; }

void add_memory_growth(const replay::Run& run, const View& view, report::DeviceDetail& detail) {
  uint64_t largest = 0;
  uint64_t allocations = 0;
  uint64_t capacity = 0;
  for (const replay::Part part : view.parts) {
    if (auto evidence = up_front_evidence(run, part)) {
      detail.memory_growth = false;
      detail.memory_growth_evidence = std::move(evidence);
      return;
    }
    largest = std::max(largest, run.totals(part.process).early_block(part.account).size);
    allocations += run.counters(part).allocations;
    capacity = run.process(part.process).devices.at(part.account).capacity.value_or(0);
  }
  if (capacity == 0) return;
  detail.memory_growth = true;
  detail.memory_growth_evidence =
      allocations == 0 ? "it allocated nothing"
      : largest <= capacity / 2
          ? fmt::format("the largest of its first allocations took {} of the card",
                        percent(largest, capacity))
          : fmt::format(
                "an early allocation took {} of the card, but came on top of others, was given "
                "back, or was a tensor that the program asked for",
                percent(largest, capacity));
}

auto after_warmup(const replay::Run& run, const View& view) {
  auto all = view.index ? run.warmup.of(*view.index, std::nullopt, view.level)
                        : run.warmup.of(run.map.index(view.parts[0].process, view.parts[0].account),
                                        view.parts[0].process, view.level);
  if (!all || !run.has_pool_totals(view.parts)) return all;
  // Between two readings, the pool may have come close to its peak again.
  for (report::AfterWarmup& after : *all) {
    if (after.peak < view.level.peak)
      after = {after.warmup, view.level.peak, {{after.peak, view.level.peak}}};
  }
  return all;
}

// Where JAX shares a device with another pool, their sum may have been higher than was seen.
void widen_to_bounds(const replay::Run& run, const View& view, report::InUse& pool) {
  uint64_t doubt = 0;
  for (const replay::Part part : view.parts) {
    const auto& bounds = run.process(part.process).pool_bounds;
    if (const auto bound = bounds.find(part.account); bound != bounds.end())
      doubt += bound->second - std::min(bound->second, run.counters(pool_of(part)).peak);
  }
  if (doubt == 0) return;
  const auto widen = [&](auto& level, report::Sites* holders) {
    const uint64_t low = level.peak_bounds ? level.peak_bounds->front() : level.peak;
    level.peak_bounds = {low, level.peak += doubt};
    if (holders == nullptr) return;
    auto unknown =
        std::ranges::find_if(*holders, [](const report::Site& one) { return !one.count; });
    if (unknown == holders->end()) unknown = holders->emplace(unknown);
    unknown->bytes += doubt;
    std::ranges::stable_sort(*holders, std::greater(), &report::Site::bytes);
  };
  widen(pool, &pool.at_peak);
  if (!pool.after_warmup) return;
  for (report::AfterWarmup& after : *pool.after_warmup)
    widen(after, after.at_peak ? &*after.at_peak : nullptr);
}

// The layout is that of the process whose pool was the largest.
void add_pool_share(const replay::Run& run, const View& view, report::InUse& pool) {
  const replay::Part largest = *std::ranges::max_element(
      view.parts, {}, [&](replay::Part part) { return run.counters(pool_of(part)).peak; });
  for (const replay::Part part : view.parts) {
    if (run.counters(pool_of(part)).allocations > 0)
      pool.source.members.merge(run.process(part.process).pools_on(part.account).members);
  }
  if (is_thinned(run, view)) {
    if (!view.index || is_alone_on_device(run, largest)) pool.share = kept_share(run, largest);
    return;
  }
  pool.share = run.pools.share(run.map.index(largest.process, largest.account),
                               view.index ? std::nullopt : std::optional(largest.process));
  pool.share->fragmentation = run.fragmentation(largest);
}

report::DeviceDetail detail_of(const replay::Run& run, const View& view, const View& pool) {
  report::DeviceDetail detail;
  for (const replay::Part part : view.parts)
    detail.unlimited_capacity =
        run.process(part.process).devices.at(part.account).unlimited_capacity;
  const replay::Holdings held = at_peak(run, view);
  const std::optional<replay::Holdings> leaked = leaks(run, view.parts);
  detail.at_peak = run.sites.sites(held);
  detail.after_warmup = after_warmup(run, view);
  if (leaked) {
    detail.leaks = run.sites.sites(*leaked);
  } else {
    replay::Parts last = view.parts;
    if (view.index)
      std::erase_if(last, [&](replay::Part part) { return !run.is_last(part.process); });
    detail.at_end = run.sites.sites(gather(
        run, last, [](const SiteTotals& site, const SiteRecord&) { return site.held.now(); }));
  }
  if (view.index) detail.libraries = libraries(run, view, held, leaked);
  add_memory_growth(run, view, detail);
  describe_growth(run, view.parts, detail);
  if (std::ranges::any_of(pool.parts,
                          [&](replay::Part part) { return run.counters(part).allocations > 0; })) {
    detail.in_use = {pool.level,
                     {},
                     run.sites.sites(at_peak(run, pool)),
                     run.sites.sites(gather(run, pool.parts, never_freed)),
                     after_warmup(run, pool),
                     {}};
    add_pool_share(run, view, *detail.in_use);
    widen_to_bounds(run, view, *detail.in_use);
  }
  return detail;
}

}  // namespace

report::DeviceDetail device_detail(const replay::Run& run, size_t index) {
  return detail_of(run, view_of(run, index), view_of(run, run.map.in_use_index(index)));
}

report::DeviceDetail device_detail(const replay::Run& run, replay::Part part) {
  return detail_of(run, view_of(run, part), view_of(run, pool_of(part)));
}

std::vector<report::OtherMemory> other_memory(const replay::Run& run) {
  std::vector<report::OtherMemory> all;
  for (const auto& [name, account] : kOtherAccounts) {
    const View view = view_of(run, run.map.index(account));
    if (view.level.peak == 0) continue;
    report::OtherMemory& other = all.emplace_back();
    other.memory = name;
    other.at_peak = run.sites.sites(at_peak(run, view));
    if (const auto leaked = leaks(run, view.parts)) other.leaks = run.sites.sites(*leaked);
    describe_growth(run, view.parts, other);
  }
  return all;
}

std::vector<report::OwnMemory> own_other_memory(const replay::Run& run, size_t process) {
  std::vector<report::OwnMemory> all;
  const format::Totals& totals = run.totals(process);
  for (const auto& [name, account] : kOtherAccounts) {
    const View view = view_of(run, replay::Part{process, account});
    if (view.level.peak == 0) continue;
    report::OwnMemory& own = all.emplace_back();
    own.memory = name;
    own.peak = view.level.peak;
    own.at_peak = run.sites.sites(at_peak(run, view));
    if (const auto leaked = leaks(run, view.parts)) own.leaks = run.sites.sites(*leaked);
    for (uint32_t number = 1; account == format::kPinned && number <= totals.sites().size();
         ++number) {
      const SiteTotals& site = totals.site(format::SiteId{number});
      if (site.account == account && is_frameworks_cache(run, process, format::SiteId{number}))
        own.cached += totals.at_peak(site).bytes;
    }
  }
  return all;
}

std::optional<std::string> up_front_evidence(const replay::Run& run, replay::Part part) {
  const format::EarlyBlock& block = run.totals(part.process).early_block(part.account);
  const uint64_t capacity = run.process(part.process).devices.at(part.account).capacity.value_or(0);
  const auto maker_of = [&](format::SiteId site) { return run.sites.maker(part.process, site); };
  if (!block.took_most_of(capacity, maker_of)) return std::nullopt;
  return fmt::format("{} took {}, {} of the card, in one block",
                     block.number == 1 ? "its first allocation"
                                       : fmt::format("its allocation number {}", block.number),
                     human_size(block.size), percent(block.size, capacity));
}

}  // namespace gpumem::analysis

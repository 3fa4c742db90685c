#include "analyzer/analysis/detail.h"

#include "analyzer/analysis/attribution.h"
#include "analyzer/analysis/pool_layout.h"

namespace gpumem::analysis {
namespace {

// A failure's holders repeat in every entry, so the small ones are summed.
constexpr size_t kHoldersListed = 50;

void add_figures(report::ScopeLevel& level, format::ScopeTotals::Figures figures) {
  level.peak = std::max(level.peak, figures.peak);
  level.net = static_cast<int64_t>(static_cast<uint64_t>(level.net) + figures.net);
}

std::vector<report::Scope> scopes(const Run& run) {
  // In the order in which they first began, each after the one around it.
  std::map<std::string, std::vector<size_t>> places;
  std::map<std::pair<std::vector<size_t>, size_t>, report::Scope> rows;
  for (size_t process = 0; process < run.endings.size(); ++process) {
    const capture::Summary& summary = run.process(process);
    const format::ScopeTotals& totals = run.totals(process).scopes();
    for (uint32_t number = 1; number <= summary.scopes.size(); ++number) {
      const format::ScopeId scope{number};
      const std::string& path = run.sites.scope_path(process, scope);
      const format::ScopeId parent = summary.scopes[number - 1].parent;
      std::vector<size_t>& place = places[path];
      if (place.empty()) {
        if (parent != format::ScopeId::none) place = places[run.sites.scope_path(process, parent)];
        place.push_back(places.size());
      }
      if (totals.calls(scope).begun == 0) continue;
      for (const auto& [account, record] : summary.devices) {
        const size_t index = run.map.index(process, account);
        report::Scope& row = rows[{place, index}];
        row.name = path;
        row.device = run.map.devices()[index].name();
        row.host = run.capture.host_label(summary.host);
        row.calls += totals.calls(scope).begun;
        add_figures(row, totals.figures(scope, account));
        if (run.counters({process, format::in_use_of(account)}).allocations == 0) continue;
        add_figures(row.in_use ? *row.in_use : row.in_use.emplace(),
                    totals.figures(scope, format::in_use_of(account)));
      }
    }
  }
  std::vector<report::Scope> all;
  all.reserve(rows.size());
  for (auto& [place, row] : rows) all.push_back(std::move(row));
  return all;
}

bool has_recovered(const Run& run, size_t process, const Failures::Failure& failure) {
  constexpr uint64_t kTimeToDie = 5'000'000'000;
  const format::Totals& totals = run.totals(process);
  // Other memory will do as well, if the program then came to a good end.
  if (run.process(process).exit_code == 0)
    return totals.sum(&format::Counters::allocations) > failure.allocations_anywhere;
  // The path to an abort may well allocate a little, and so may other threads meanwhile.
  const Ending ending = run.endings[process];
  const bool died_of_it = (ending == Ending::killed || ending == Ending::exited) &&
                          failure.number == totals.last_failure().number &&
                          totals.time() - failure.time < kTimeToDie;
  return !died_of_it &&
         totals.counters(totals.site(failure.site).account).allocations > failure.allocations;
}

report::OutOfMemory describe(const Run& run, size_t process, const Failures::Failure& failure) {
  const capture::Summary& summary = run.process(process);
  const format::Totals& totals = run.totals(process);
  const format::Account account = totals.site(failure.site).account;
  report::Site asker = run.sites.site(run.sites.group(process, failure.site), {});

  report::OutOfMemory entry;
  entry.device = format::is_device(account)
                     ? run.map.devices()[run.map.index(process, account)].name()
                 : account == format::kManaged ? "managed"
                                               : "CPU:0";
  entry.host = run.capture.host_label(summary.host);
  entry.pid = summary.pid;
  entry.rank = summary.rank;
  entry.requested = failure.size;
  entry.recovered = has_recovered(run, process, failure);
  entry.library = std::move(asker.library);
  entry.scope = std::move(asker.scope);
  entry.stack = std::move(asker.stack);
  entry.holders = run.sites.sites(failure.holders, kHoldersListed);
  if (!failure.in_use_holders.empty())
    entry.in_use_holders = run.sites.sites(failure.in_use_holders, kHoldersListed);
  return entry;
}

// A framework's pool tries again before it gives up, and says when it does. Another's failure is
// the driver's.
std::optional<report::PoolFailure> pool_at(const Run& run, size_t process,
                                           const Failures::Failure& failure, PoolLayout& layout) {
  const capture::Summary& summary = run.process(process);
  const format::Account device = run.totals(process).site(failure.site).account;
  if (!format::is_device(device) || run.is_thinned(process) || !summary.devices.at(device).capacity)
    return std::nullopt;
  const auto gave_up =
      std::ranges::find(summary.pool_failures, failure.number, &capture::PoolFailure::failures);
  const bool said = gave_up != summary.pool_failures.end();
  const std::optional<uint64_t> events = run.pools.events_at_failure(process, failure.number);
  if (!events || (!said && (summary.pools.contains(device) || failure.in_use_holders.empty())))
    return std::nullopt;
  // The pool gives back what it had gathered for this very request, before it says so.
  layout.advance(*events);
  uint64_t total = -layout.taken(device);
  std::optional<report::Fragmentation> pool = layout.at(said ? gave_up->events : *events, device);
  if (!pool) return std::nullopt;
  for (const auto& [group, holding] : failure.holders) total += holding.bytes;
  total += layout.taken(device);
  return judge_failure(std::move(*pool), said ? gave_up->size : failure.size, total,
                       summary.devices.at(device));
}

std::vector<report::OutOfMemory> out_of_memory(const Run& run) {
  std::multimap<uint64_t, report::OutOfMemory> by_time;
  for (size_t process = 0; process < run.endings.size(); ++process) {
    const std::vector<Failures::Failure> failures = run.failures.of(process, run.totals(process));
    if (failures.empty()) continue;
    PoolLayout layout(run.capture, run.sites, process);
    for (const Failures::Failure& failure : failures) {
      report::OutOfMemory entry = describe(run, process, failure);
      entry.pool = pool_at(run, process, failure, layout);
      by_time.emplace(run.replay.unix_time(process, failure.time), std::move(entry));
    }
  }
  std::vector<report::OutOfMemory> all;
  all.reserve(by_time.size());
  for (auto& [time, entry] : by_time) all.push_back(std::move(entry));
  return all;
}

}  // namespace

report::RunDetail run_detail(const Run& run) {
  report::RunDetail detail;
  for (const capture::RunRecord& record : run.capture.runs) {
    if (record.stopped) detail.stopped = record.stopped;
  }
  detail.steps = run.growth.steps();
  detail.scopes = scopes(run);
  detail.other_memory = other_memory(run);
  detail.out_of_memory = out_of_memory(run);
  return detail;
}

}  // namespace gpumem::analysis

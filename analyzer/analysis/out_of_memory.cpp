#include "analyzer/analysis/out_of_memory.h"

#include "analyzer/analysis/kept_report.h"
#include "analyzer/replay/kept.h"
#include "analyzer/replay/pool_layout.h"

namespace gpumem::analysis {
namespace {

// A failure's holders repeat in every entry, so the small ones are summed.
constexpr size_t kHoldersListed = 50;

bool has_recovered(const replay::Run& run, size_t process,
                   const replay::Failures::Failure& failure) {
  constexpr uint64_t kTimeToDie = 5'000'000'000;
  const format::Totals& totals = run.totals(process);
  const format::Account account = totals.site(failure.site).account;
  // A smaller batch may fit in what the pool has already.
  const bool pool_served =
      failure.pool_allocations &&
      totals.counters(format::in_use_of(account)).allocations > *failure.pool_allocations;
  // Other memory will do as well, if the program then came to a good end.
  if (run.process(process).exit_code == 0)
    return pool_served || totals.sum(&format::Counters::allocations) > failure.allocations_anywhere;
  // The path to an abort may well allocate a little, and so may other threads meanwhile.
  const replay::Ending ending = run.endings[process];
  const bool died_of_it = (ending == replay::Ending::killed || ending == replay::Ending::exited) &&
                          failure.number == totals.last_failure().number &&
                          totals.time() - failure.time < kTimeToDie;
  return !died_of_it && (pool_served || totals.counters(account).allocations > failure.allocations);
}

report::OutOfMemory describe(const replay::Run& run, size_t process,
                             const replay::Failures::Failure& failure) {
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

// The totals have the first and the last failure that were dropped, and the digest their moments.
const format::DeviceDigest::Failure* moment_of_dropped(const replay::Run& run, size_t process,
                                                       const replay::Failures::Failure& failure) {
  const replay::Kept* kept = failure.event ? nullptr : run.kept(process);
  if (kept == nullptr) return nullptr;
  return failure.number == 1 ? &kept->devices().first_failure() : &kept->devices().last_failure();
}

// A framework's pool tries again before it gives up, and says when it does. Another's failure is
// the driver's.
void add_pool(const replay::Run& run, const replay::Failures::Failure& failure,
              replay::PoolLayout& whole, TimedFailure& timed) {
  const auto [process, device] = timed.part;
  const capture::Summary& summary = run.process(process);
  if (!format::is_device(device) || !summary.devices.at(device).capacity) return;
  const auto gave_up =
      std::ranges::find(summary.pool_failures, failure.number, &capture::PoolFailure::failures);
  const bool said = gave_up != summary.pool_failures.end();
  if (!failure.event ||
      (!said && (summary.has_frameworks_pool(device) || failure.in_use_holders.empty())))
    return;
  // The pool gives back what it had gathered for this very request, before it says so.
  timed.layout_event = said ? gave_up->events : *failure.event;
  std::optional<replay::Excerpt> excerpt;
  std::optional<replay::PoolLayout> kept_layout;
  if (run.is_thinned(process)) {
    if (const replay::Kept* kept = run.kept(process))
      excerpt = kept->moments(*failure.event, timed.layout_event);
    if (!excerpt || (!timed.event && !is_alone_on_device(run, timed.part))) return;
    kept_layout.emplace(excerpt->capture, run.sites, process);
  }
  replay::PoolLayout& layout = kept_layout ? *kept_layout : whole;
  layout.advance(*failure.event);
  uint64_t total = -layout.taken(device);
  std::optional<report::Fragmentation> pool = layout.at(timed.layout_event, device);
  if (!pool) return;
  for (const auto& [group, holding] : failure.holders) total += holding.bytes;
  total += layout.taken(device);
  timed.entry.pool =
      replay::judge_failure(std::move(*pool), said ? gave_up->size : failure.size, total,
                            summary.devices.at(device), replay::Refuser::driver);
}

using ByTime = std::multimap<uint64_t, TimedFailure>;

// Whether a process that had no end of its own got more blocks after the layout's moment.
bool went_on(const replay::Run& run, replay::Part part, replay::PoolLayout& layout,
             const std::optional<replay::Excerpt>& excerpt) {
  const replay::Ending ending = run.endings[part.process];
  if (ending != replay::Ending::stopped && ending != replay::Ending::running) return false;
  if (excerpt) {
    return run.counters({part.process, format::in_use_of(part.account)}).allocations >
           excerpt->handed_out[part.account];
  }
  const uint64_t before = layout.blocks_handed_out(part.account);
  layout.advance(run.totals(part.process).events());
  return layout.blocks_handed_out(part.account) > before;
}

// A snapshot knows what the driver had free, and not the card. The driver may refuse a little less.
report::PoolFailure judge_by_free(report::Fragmentation pool, uint64_t requested, uint64_t free) {
  constexpr uint64_t kDriversMargin = 64 << 20;
  const bool is_own_limit = free > requested + kDriversMargin;
  const uint64_t reserved = pool.reserved;
  const uint64_t room = reserved + (is_own_limit ? free : std::min(free, requested - 1));
  report::PoolFailure failure =
      replay::judge_failure(std::move(pool), requested, reserved, {{}, {}, room, room},
                            is_own_limit ? replay::Refuser::pool : replay::Refuser::driver);
  failure.device_free = free;
  return failure;
}

// A pool that tells only its totals has no blocks to be kept.
const replay::Kept* kept_with(const replay::Run& run, size_t process,
                              const capture::PoolFailure& refusal) {
  const replay::Kept* kept = run.kept(process);
  const bool has_blocks = !run.process(process).has_pool_totals(format::in_use_of(refusal.device));
  return kept != nullptr && has_blocks && kept->has(refusal.events) ? kept : nullptr;
}

// As when TensorFlow has taken the card up front, or PyTorch has reached its memory fraction.
void add_refusals(const replay::Run& run, size_t process, ByTime& by_time) {
  const capture::Summary& summary = run.process(process);
  std::vector<capture::PoolFailure> refusals = summary.refusals();
  std::erase_if(refusals, [&](const auto& one) { return !has_holders(run, process, one); });
  if (refusals.empty()) return;
  if (refusals.size() > replay::Failures::kKeptAtEachEnd)
    refusals.erase(refusals.begin() + 1, refusals.end() - (replay::Failures::kKeptAtEachEnd - 1));
  replay::PoolLayout whole(run.capture, run.sites, process);
  for (const capture::PoolFailure& refusal : refusals) {
    const replay::Kept* kept = kept_with(run, process, refusal);
    const std::optional<replay::Excerpt> excerpt =
        kept != nullptr ? kept->moments(refusal.events, refusal.events) : std::nullopt;
    const bool was_dropped = run.was_dropped(process, refusal.events);
    if (!excerpt && was_dropped) continue;
    std::optional<replay::PoolLayout> kept_layout;
    replay::PoolLayout& layout =
        excerpt ? kept_layout.emplace(excerpt->capture, run.sites, process) : whole;
    std::optional<report::Fragmentation> pool = layout.at(refusal.events, refusal.device);
    report::OutOfMemory entry;
    entry.device = run.map.devices()[run.map.index(process, refusal.device)].name();
    entry.host = run.capture.host_label(summary.host);
    entry.pid = summary.pid;
    entry.rank = summary.rank;
    entry.requested = refusal.size;
    entry.stack = run.sites.stack(process, refusal.stack);
    if (!entry.stack.empty()) entry.library = entry.stack[0].library;
    if (refusal.scope != format::ScopeId::none)
      entry.scope = run.sites.scope_path(process, refusal.scope);
    entry.holders = run.sites.sites(layout.holders(refusal.device), kHoldersListed);
    entry.in_use_holders =
        run.sites.sites(layout.holders(format::in_use_of(refusal.device)), kHoldersListed);
    if (pool && refusal.device_free) {
      entry.pool = judge_by_free(std::move(*pool), refusal.size, *refusal.device_free);
    } else if (pool) {
      entry.pool =
          replay::judge_failure(std::move(*pool), refusal.size, layout.taken(refusal.device),
                                summary.devices.at(refusal.device), replay::Refuser::pool);
    }
    const uint64_t time = run.replay.unix_time(process, layout.time());
    entry.recovered = summary.exit_code == 0 || &refusal != &refusals.back() ||
                      went_on(run, {process, refusal.device}, layout, excerpt);
    by_time.emplace(time, TimedFailure{std::move(entry),
                                       {process, refusal.device},
                                       was_dropped ? std::nullopt : std::optional(refusal.events),
                                       refusal.events});
  }
}

}  // namespace

bool has_holders(const replay::Run& run, size_t process, const capture::PoolFailure& refusal) {
  return !run.was_dropped(process, refusal.events) || kept_with(run, process, refusal) != nullptr;
}

std::multimap<uint64_t, TimedFailure> timed_failures(const replay::Run& run) {
  ByTime by_time;
  for (size_t process = 0; process < run.endings.size(); ++process) {
    add_refusals(run, process, by_time);
    std::vector<replay::Failures::Failure> failures = run.failures.of(process, run.totals(process));
    if (failures.empty()) continue;
    replay::PoolLayout layout(run.capture, run.sites, process);
    for (replay::Failures::Failure& failure : failures) {
      TimedFailure timed{
          {}, {process, run.totals(process).site(failure.site).account}, failure.event};
      if (const auto* moment = moment_of_dropped(run, process, failure)) {
        failure.event = moment->time;
        if (format::is_device(timed.part.account)) failure.pool_allocations = moment->handed_out;
      }
      timed.entry = describe(run, process, failure);
      add_pool(run, failure, layout, timed);
      by_time.emplace(run.replay.unix_time(process, failure.time), std::move(timed));
    }
  }
  return by_time;
}

std::vector<report::OutOfMemory> out_of_memory(const replay::Run& run) {
  std::vector<report::OutOfMemory> all;
  for (auto& [time, failure] : timed_failures(run)) all.push_back(std::move(failure.entry));
  return all;
}

}  // namespace gpumem::analysis

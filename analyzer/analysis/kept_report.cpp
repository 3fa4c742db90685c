#include "analyzer/analysis/kept_report.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/replay/kept.h"
#include "analyzer/replay/pool_layout.h"

namespace gpumem::analysis {
namespace {

constexpr const char* kNoRoom = "there was no room for the events around it; raise --max-capture";

// Or null.
const char* why_share_is_unknown(const replay::Run& run, replay::Part part,
                                 const replay::Kept& kept) {
  const format::DeviceDigest::Device& device = kept.devices().device(part.account);
  if (device.has_late_segment) return "the pool first used a segment long after it took it";
  if (device.has_pytorchs_outside &&
      !run.process(part.process).pools_on(part.account).contains(format::Pool::pytorch))
    return "PyTorch took memory there without reporting a pool";
  return nullptr;
}

const char* why_nothing_is_kept(const capture::Digest& digest) {
  if (digest.is_damaged) return "its digest of the dropped events is damaged";
  switch (digest.state) {
    case format::DigestState::kept: return "the events that are left cannot all be followed";
    case format::DigestState::not_begun:
      return "its first pool or scope came after events had been dropped; raise --max-capture";
    case format::DigestState::too_large:
      return "there was no room for a list of its live blocks; raise --max-capture";
    default: return "its dropped events could not be digested";
  }
}

class KeptFindings {
 public:
  KeptFindings(const replay::Run& run, size_t process, report::Report& report)
      : run_(run), process_(process), summary_(run.process(process)), report_(report) {}

  void add() {
    const bool has_layers = !summary_.layers.empty() || !summary_.scopes.empty();
    const replay::Kept* kept = run_.kept(process_);
    if (kept == nullptr) {
      if (has_layers || !summary_.pools.empty())
        note("what needs single blocks, such as layers or a pool's layout,",
             why_nothing_is_kept(*summary_.digest));
      return;
    }
    for (const auto& [account, record] : summary_.devices) {
      const replay::Part part{process_, account};
      const std::string name = run_.map.devices()[run_.map.index(process_, account)].name();
      const auto& devices = report_.processes[process_].devices;
      const auto own = std::ranges::find(devices, name, &report::Device::device);
      if (own == devices.end()) continue;
      const std::optional<report::DeviceDetail>& detail = own->detail;
      if (!detail) continue;
      const bool has_blocks = !summary_.has_pool_totals(format::in_use_of(account));
      if (has_layers && has_blocks && own->peak > 0 && !detail->by_type) {
        note("the peak by type on " + name,
             why_missing(*kept, kept->peak_event(account), "its blocks cannot all be followed"));
      }
      if (const auto& pool = detail->in_use) add_for_pool(*kept, part, name, *pool, has_blocks);
    }
  }

 private:
  static const char* why_missing(const replay::Kept& kept, uint64_t event, const char* otherwise) {
    return kept.has(event) ? otherwise : kNoRoom;
  }

  void add_for_pool(const replay::Kept& kept, replay::Part part, const std::string& name,
                    const report::InUse& pool, bool has_blocks) {
    if (const char* why = why_share_is_unknown(run_, part, kept)) {
      note(fmt::format("its pool's share of {}, with its layout,", name), why);
    } else if (has_blocks && pool.share && !pool.share->fragmentation) {
      note("its pool's layout on " + name,
           why_missing(kept, kept.devices().device(part.account).fullest_time,
                       "its blocks cannot all be placed"));
    }
    const bool is_alone = is_alone_on_device(run_, part);
    if (!is_alone)
      note(fmt::format("the pools' share of {} as a whole", name), "other processes used it too");
    const format::Totals& totals = run_.totals(process_);
    const auto note_failure = [&](const char* which, const format::Failure& failure,
                                  uint64_t time) {
      if (!has_blocks || failure.number == 0 || !run_.was_dropped(process_, time) ||
          totals.site(failure.site).account != part.account || (is_alone && kept.has(time)))
        return;
      note(fmt::format("its pool's part in its {} failure", which),
           why_missing(kept, time, "what other processes held then is not known"));
    };
    if (totals.last_failure().number > 1)
      note_failure("first", totals.first_failure(), kept.devices().first_failure().time);
    note_failure("last", totals.last_failure(), kept.devices().last_failure().time);
  }

  void note(const std::string& what, const char* why) {
    report_.findings.push_back(
        {FindingKind::left_out,
         fmt::format("process {}: {} is left out, since {}", summary_.pid, what, why)});
  }

  const replay::Run& run_;
  size_t process_;
  const capture::Summary& summary_;
  report::Report& report_;
};

}  // namespace

bool is_alone_on_device(const replay::Run& run, replay::Part part) {
  return std::ranges::all_of(
      run.parts(run.map.index(part.process, part.account)), [&](replay::Part other) {
        return other.process == part.process || run.counters(other).peak == 0;
      });
}

std::optional<report::PoolShare> kept_share(const replay::Run& run, replay::Part part) {
  const replay::Kept* kept = run.kept(part.process);
  if (kept == nullptr || why_share_is_unknown(run, part, *kept) != nullptr) return std::nullopt;
  const format::DeviceDigest::Device& device = kept->devices().device(part.account);
  replay::Holdings outside;
  for (const auto& [site, holding] : kept->outside_holders()) {
    if (device.outside.peak > 0 && run.totals(part.process).site(site).account == part.account)
      outside[run.sites.group(part.process, site)] += holding;
  }
  report::PoolShare share{device.reserved.peak, device.outside.peak, run.sites.sites(outside), {}};
  if (const auto excerpt = kept->moments(device.fullest_time, device.fullest_time)) {
    share.fragmentation = replay::PoolLayout(excerpt->capture, run.sites, part.process)
                              .at(device.fullest_time, part.account);
  }
  return share;
}

bool read_kept_traces(const replay::Run& run, size_t process,
                      const std::function<void(const replay::Trace&, replay::Period)>& visit) {
  const replay::Kept* kept = run.kept(process);
  if (kept == nullptr) return false;
  const capture::Summary& summary = run.process(process);
  std::vector<uint64_t> moments{0, kept->devices().last_failure().time, kept->events()};
  if (!summary.pool_failures.empty()) moments.push_back(summary.pool_failures.back().events);
  for (const auto& [device, record] : summary.devices) moments.push_back(kept->peak_event(device));
  std::set<replay::Kept::Bounds> all;
  for (const uint64_t moment : moments) {
    if (const auto bounds = kept->bounds_around(moment)) all.insert(*bounds);
  }
  bool has_any = false;
  for (const replay::Kept::Bounds& bounds : all) {
    const std::optional<replay::Excerpt> excerpt = kept->steps(bounds);
    if (!excerpt) continue;
    const auto take = [&](const replay::Trace& trace) {
      // Its last blocks' types are not known.
      if (trace.is_cut_short) return;
      const auto first =
          std::ranges::upper_bound(trace.blocks, excerpt->from, {}, &replay::Block::event);
      const uint32_t start = first != trace.blocks.end() ? first->born : replay::kNever;
      visit(trace, {std::max(start, trace.period.from), trace.period.until});
      has_any = true;
    };
    replay::read_trace_in_parts(excerpt->capture, run.sites, process,
                                run.growth.step_of(process).first, take);
  }
  return has_any;
}

void add_kept_findings(const replay::Run& run, report::Report& report) {
  for (size_t process = 0; report.detail && process < run.endings.size(); ++process) {
    if (run.is_thinned(process) && run.process(process).digest)
      KeptFindings(run, process, report).add();
  }
}

}  // namespace gpumem::analysis

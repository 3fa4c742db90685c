// Decides whether a run can be judged at all, and puts it through each gate.
#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/gates/gates.h"
#include "analyzer/gates/ignored_leaks.h"
#include "analyzer/gates/limit_gates.h"
#include "analyzer/gates/patterns.h"
#include "analyzer/render/margin.h"
#include "analyzer/render/text.h"
#include "analyzer/report/warmup.h"

namespace gpumem::gates {
namespace {

using report::Report;

bool passes_strict(const report::Simulated& simulated, const Gates& gates, Verdict& verdict) {
  std::vector<std::string> left = simulated.caveats;
  for (const std::string& pattern : gates.accepted) {
    const auto is_meant = [&](const auto& caveat) { return matches_caveat(pattern, caveat); };
    const auto count = std::ranges::count_if(simulated.caveats, is_meant);
    verdict.notes.push_back(
        fmt::format("'{}' accepts {}", pattern, counted(count, "caveat", "caveats")));
    std::erase_if(left, is_meant);
  }
  if (left.empty()) return true;
  verdict.cannot_judge("strict",
                       "the run was simulated, and under --strict a caveat that may change its "
                       "memory is too much, unless --accept names its FILE:LINE or words of it: " +
                           left[0]);
  return false;
}

// Why no figure of it can be trusted, high or low.
std::vector<std::string> distrust(const Report& report) {
  if (!report.reasons.empty()) return report.reasons;
  if (report.unreliable) return {"its data is unreliable"};
  const auto is_idle = [](const report::Device& device) {
    return device.allocations + device.failed_allocations + device.launches.value_or(0) == 0;
  };
  if (std::ranges::all_of(report.devices, is_idle) && render::other_memory(report).empty())
    return {"no GPU use was seen: nothing was allocated or launched"};
  return {};
}

void remove_ignored(const IgnoredLeaks& ignored, Baseline& baseline) {
  for (ProcessFigures& process : baseline.processes) {
    for (DeviceFigures& device : process.devices) {
      Held& leaks = device.held[Kind::leak];
      const uint64_t bytes = std::min(ignored.remove_from(leaks.holders), leaks.figure.low);
      leaks.figure.low -= bytes;
      leaks.figure.high -= bytes;
    }
  }
  sort_processes(baseline);
}

// A figure with no upper bound, as most of a snapshot's are, is nothing to hold a later run to.
Baseline bounded_baseline_of(const Report& report, uint64_t warmup) {
  Baseline baseline = baseline_of(report, warmup);
  for (ProcessFigures& process : baseline.processes) {
    for (DeviceFigures& device : process.devices) {
      for (auto& [kind, held] : device.held) {
        if (held.figure.high == UINT64_MAX) held = {{.doubt = held.figure.doubt}};
      }
    }
  }
  sort_processes(baseline);
  return baseline;
}

std::optional<std::string> why_no_baseline(const Report& report) {
  for (const report::Device& device : report.devices) {
    if (!device.snapshot) continue;
    if (const Figure in_use = figure_of(report, device, Kind::in_use); !in_use.is_exact())
      return fmt::format("on {}, {}", device.device, in_use.doubt);
  }
  return std::nullopt;
}

std::optional<Baseline> saved_baseline(const Gates& gates, Verdict& verdict) {
  if (const auto* baseline = std::get_if<Baseline>(&gates.baseline)) return *baseline;
  const auto* given = std::get_if<Report>(&gates.baseline);
  if (given == nullptr) return std::nullopt;
  Report report = *given;
  std::vector<std::string> reasons = distrust(report);
  if (auto why = why_incomplete(report, gates.expected)) reasons.push_back(std::move(*why));
  if (report.has_finding(FindingKind::doubtful_steps))
    reasons.emplace_back("it may have been stopped before its steps began");
  if (auto why = skip_warmup(report, gates.warmup)) reasons.push_back(std::move(*why));
  if (auto why = why_no_baseline(report)) reasons.push_back(std::move(*why));
  if (reasons.empty()) return bounded_baseline_of(report, gates.warmup);
  verdict.cannot_judge("baseline", "the baseline's run cannot serve as one: " + reasons[0]);
  return std::nullopt;
}

void update_baseline(const Path& path, const Baseline& baseline, Verdict& verdict) {
  if (baseline.processes.empty())
    verdict.cannot_judge("baseline", "the run allocated no memory on a GPU");
  for (const ProcessFigures& process : baseline.processes) {
    for (const DeviceFigures& device : process.devices) {
      for (const auto& [kind, held] : device.held) {
        if (held.figure.is_exact() || held.figure.is_unknown()) continue;
        verdict.cannot_judge("baseline", fmt::format("{} {} is not exact: {}", device.device,
                                                     names(kind).words, held.figure.doubt));
      }
    }
  }
  if (verdict.count(Outcome::passed) < verdict.results.size()) return;
  write_baseline(path, baseline);
  verdict.results.push_back(
      {{}, "baseline", Outcome::passed, "wrote the baseline " + path.string()});
}

// What would let a regression through, though no figure is wrong.
void add_blind_spots(const Report& report, Verdict& verdict) {
  for (const report::Finding& finding : report.findings) {
    if (finding.kind == FindingKind::preallocated ||
        finding.kind == FindingKind::growth_outside_pool)
      verdict.notes.push_back(finding.message);
  }
  const bool judged = std::ranges::any_of(verdict.results, [](const Result& result) {
    return result.device == "managed" && result.figure == "peak";
  });
  if (report.managed.peak > 0 && !judged) {
    verdict.notes.push_back(fmt::format(
        "managed memory, with a peak of {}, is in no device's peak; a budget can limit it",
        human_size(report.managed.peak)));
  }
}

// The simulated figure decides the status. This says when a real card might decide otherwise.
void add_close_call(const Report& report, Verdict& verdict) {
  for (const Result& result : verdict.results) {
    const bool is_of_a_device = !result.scope && !result.library && !result.layer;
    if (result.figure != "peak" || !is_of_a_device || result.baseline || !result.value ||
        !result.limit)
      continue;
    const auto device = std::ranges::find_if(report.devices, [&](const report::Device& one) {
      return one.device == result.device && one.host == result.host;
    });
    if (device == report.devices.end()) continue;
    const render::Margin margin = render::margin_of_peak(report, *device);
    if (!margin.is_too_close(*result.value, *result.limit)) continue;
    const auto [peak, limit] = both_sizes(*result.value, *result.limit);
    return verdict.notes.push_back(
        fmt::format("too close to call for a real card: {} peaks at {}, with a limit of {}. {}",
                    result.text(), peak, limit, margin.sentence(*result.value, *result.limit)));
  }
}

// Says what was taken for a step, where that matters. False if it may not be the program's.
bool judge_steps(const Report& report, uint64_t warmup, Verdict& verdict) {
  if (report.detail && report.detail->steps && (report.detail->stopped == "steps" || warmup > 0)) {
    verdict.notes.push_back(fmt::format("a step is a call of the scope {}, and the run made {}",
                                        report.detail->steps->scope,
                                        grouped(report.detail->steps->count)));
  }
  for (const report::Finding& finding : report.findings) {
    if (finding.kind == FindingKind::doubtful_steps) verdict.cannot_judge("run", finding.message);
  }
  return !report.has_finding(FindingKind::doubtful_steps);
}

void judge(Report& report, const Gates& gates, Verdict& verdict) {
  for (const std::string& reason : distrust(report))
    verdict.cannot_judge("run", (report.unreliable ? "the run is unreliable: " : "") + reason);
  if (!verdict.results.empty()) return;
  // What it did take may be too much already, but what it would have taken is not known.
  const std::optional<std::string> shortfall = why_incomplete(report, gates.expected);
  if (shortfall) verdict.cannot_judge("run", "the run may be incomplete: " + *shortfall);
  std::ranges::move(ending_notes(report, gates.expected), std::back_inserter(verdict.notes));
  const bool has_sure_steps = judge_steps(report, gates.warmup, verdict);
  if (const auto why = skip_warmup(report, gates.warmup))
    return verdict.cannot_judge("warmup", *why);
  if (gates.warmup > 0)
    verdict.notes.push_back(
        fmt::format("devices' peaks are those after {}", counted(gates.warmup, "step", "steps")));
  if (gates.strict && report.simulated && !passes_strict(*report.simulated, gates, verdict)) return;

  IgnoredLeaks ignored(gates.budget ? gates.budget->ignore_leaks : std::vector<std::string>());
  std::ranges::move(ignored.remove_from(report), std::back_inserter(verdict.notes));
  judge_limits(report, gates.limits, verdict);
  if (gates.budget) judge_budget(report, *gates.budget, verdict);
  if (std::optional<Baseline> saved = saved_baseline(gates, verdict)) {
    remove_ignored(ignored, *saved);
    judge_baseline(*saved, baseline_of(report, gates.warmup), gates.tolerance, verdict);
  }
  if (gates.baseline_to_write) {
    if (report.is_of_snapshots()) {
      verdict.cannot_judge("baseline",
                           "a baseline's file needs the peak, which a snapshot does not know; give "
                           "--baseline the snapshot itself, or its saved report");
    }
    update_baseline(*gates.baseline_to_write, baseline_of(report, gates.warmup), verdict);
  }
  if (verdict.results.empty())
    verdict.cannot_judge("budget", "no rule of the budget matches anything");
  if (shortfall || !has_sure_steps)
    std::erase_if(verdict.results, [](const auto& one) { return one.outcome == Outcome::passed; });
  add_blind_spots(report, verdict);
  add_close_call(report, verdict);
}

}  // namespace

Verdict check(Report report, const Gates& gates) {
  Verdict verdict{report.command, report.simulated, {}, {}};
  judge(report, gates, verdict);
  if (gates.baseline_to_write && verdict.outcome() != Outcome::passed)
    verdict.notes.push_back(
        fmt::format("the baseline {} was not written", gates.baseline_to_write->string()));
  return verdict;
}

}  // namespace gpumem::gates

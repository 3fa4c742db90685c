#include "analyzer/analysis/endings.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"

namespace gpumem::analysis {
namespace {

bool failed_by_itself(const capture::RunRecord& run) {
  return !run.stopped && (run.signal || run.code.value_or(0) != 0);
}

// A stop reaches further than our signals: a launcher passes it on, and a rank misses its peers.
bool outlasted_a_stop(const replay::Run& run, size_t index) {
  const auto& processes = run.capture.processes;
  return std::ranges::any_of(run.capture.runs, [&](const capture::RunRecord& record) {
    const auto there =
        std::ranges::find(processes, record.host.value_or(""), &capture::Summary::host);
    if (!record.stopped || there == processes.end()) return false;
    if (!record.stopped_at) return run.endings[index] == replay::Ending::stopped;
    // One that had exited by then was only slow to go.
    return run.replay.time(index) >=
               run.replay.unix_time(there - processes.begin(), *record.stopped_at) ||
           (run.endings[index] == replay::Ending::stopped && !run.process(index).end_time);
  });
}

bool has_failed(const replay::Run& run, size_t index) {
  const capture::Summary& process = run.process(index);
  const replay::Ending ending = run.endings[index];
  if (ending == replay::Ending::running || ending == replay::Ending::replaced_by_exec) return false;
  if (process.snapshot) return false;
  // Pools kill their idle workers, which may have done no more than count the devices.
  const bool used_a_gpu =
      !process.devices.empty() || run.totals(index).sum(&format::Counters::allocations) > 0;
  const bool ended_badly = process.end_time ? process.exit_code != 0 : used_a_gpu;
  return ended_badly && !outlasted_a_stop(run, index);
}

void add_stop_findings(const capture::Capture& capture, report::Report& report) {
  const auto& runs = capture.runs;
  const auto missed =
      std::ranges::find_if(runs, [](const auto& run) { return run.steps_missed.has_value(); });
  if (missed != runs.end()) {
    report.findings.push_back(
        {FindingKind::steps_not_reached,
         fmt::format("--timeout expired before the program had done {}, as --steps asked",
                     counted(missed->steps_missed.value_or(0), "step", "steps"))});
  }
  const auto failed = std::ranges::find_if(runs, failed_by_itself);
  if (failed != runs.end() && report.detail && report.detail->stopped) {
    report.findings.push_back(
        {FindingKind::rank_failed,
         fmt::format("one part of the job was stopped, but {} failed by itself",
                     command_line(failed->command))});
  }
}

}  // namespace

// With many ranks, the one that failed speaks for the run.
void add_outcome(const capture::Capture& capture, report::Report& report) {
  const auto& runs = capture.runs;
  if (!runs.empty()) {
    auto run = std::ranges::find_if(runs, failed_by_itself);
    if (run == runs.end())
      run = std::ranges::find_if(runs, [](const auto& one) { return one.code != 0; });
    if (run == runs.end()) run = runs.begin();
    report.command = run->command;
    report.exit = {run->code, run->signal};
  } else if (!capture.processes.empty()) {
    const capture::Summary& first =
        *std::ranges::min_element(capture.processes, {}, &capture::Summary::start_unix_time);
    report.command = first.command;
    report.exit.code = first.exit_code;
  }
}

void add_endings(const replay::Run& run, report::Report& report) {
  add_stop_findings(run.capture, report);
  const bool program_failed = report.exit.code != 0 && !(report.detail && report.detail->stopped);
  std::vector<report::FailedProcess> failed;
  for (size_t index = 0; index < run.endings.size() && !program_failed; ++index) {
    const capture::Summary& process = run.process(index);
    if (has_failed(run, index))
      failed.push_back({process.host, process.pid, process.command, process.exit_code});
  }
  if (!failed.empty()) report.failed_processes = std::move(failed);

  std::vector<report::Leftover> left;
  for (const capture::LeftoverRecord& leftover : run.capture.leftovers) {
    // One that has a capture tells by itself whether it is running, on any host.
    if (std::ranges::count(run.capture.processes, leftover.pid, &capture::Summary::pid) == 0)
      left.push_back({leftover.pid, leftover.command});
  }
  if (!left.empty()) report.left_running = std::move(left);
}

}  // namespace gpumem::analysis

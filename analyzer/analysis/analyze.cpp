#include "analyzer/analysis/analyze.h"

#include <algorithm>
#include <map>

#include "analyzer/advice/advice.h"
#include "analyzer/analysis/attribution.h"
#include "analyzer/analysis/detail.h"
#include "analyzer/analysis/endings.h"
#include "analyzer/analysis/findings.h"
#include "analyzer/analysis/frameworks.h"
#include "analyzer/analysis/kept_report.h"
#include "analyzer/analysis/layer_report.h"
#include "analyzer/analysis/read_backs.h"
#include "analyzer/analysis/snapshot_gaps.h"
#include "analyzer/analysis/trust.h"
#include "analyzer/analysis/untracked.h"
#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/render/answer.h"
#include "analyzer/render/json.h"
#include "analyzer/snapshots/as_capture.h"
#include "gpumem/format/live_memory.h"

namespace gpumem::analysis {
namespace {

using capture::Capture;
using capture::Summary;
using report::Report;

// Its identity, and the calls of those parts.
report::Device device_of(const replay::Run& run, size_t index, const replay::Parts& parts) {
  const replay::RunDevice& card = run.map.devices()[index];
  report::Device device;
  device.device = card.name();
  device.host = run.capture.host_label(card.host);
  device.uuid = card.record.uuid;
  device.name = card.record.name;
  device.capacity = card.record.capacity;
  for (const replay::Part part : parts) {
    device.allocations += run.counters(part).allocations;
    device.frees += run.counters(part).frees;
    device.failed_allocations += run.counters(part).failures;
    device.launches =
        device.launches.value_or(0) + run.process(part.process).launches_on(part.account);
    if (const auto& snapshot = run.process(part.process).snapshot) {
      device.snapshot = snapshot->devices.at(part.account);
      device.launches.reset();
      device.failed_allocations = std::ranges::count(run.process(part.process).pool_failures,
                                                     part.account, &capture::PoolFailure::device);
    }
  }
  return device;
}

report::Process process_of(const replay::Run& run, size_t index, bool detailed) {
  const Summary& summary = run.process(index);
  std::map<size_t, replay::Part> parts;
  for (const auto& [account, record] : summary.devices)
    parts[run.map.index(index, account)] = {index, account};
  report::Process process{summary.host, summary.pid, summary.rank, summary.command, {}};
  for (const auto& [order, part] : parts) {
    report::Device& device = process.devices.emplace_back(device_of(run, order, {part}));
    device.current = run.counters(part).current;
    device.peak = run.counters(part).peak;
    if (detailed) device.detail = device_detail(run, part);
  }
  if (detailed) process.other_memory = own_other_memory(run, index);
  return process;
}

report::Memory memory_of(const replay::Run& run) {
  format::LiveMemory sum;
  bool knows_tensors = true;
  for (size_t process = 0; process < run.endings.size(); ++process) {
    if (!run.is_last(process)) continue;
    const format::LiveMemory live = format::live_memory(
        run.totals(process),
        [&](format::SiteId site) { return run.process(process).sites[index_of(site)].role; });
    sum = {sum.bytes + live.bytes, sum.bytes_in_gpu + live.bytes_in_gpu, sum.buffers + live.buffers,
           sum.tensors + live.tensors};
    for (const format::SiteTotals& site : run.totals(process).sites()) {
      const format::Holding& now = site.held.now();
      if (now.bytes > 0 && now.count == 0) knows_tensors = false;  // a pool's total
    }
  }
  return {sum.bytes, sum.bytes_in_gpu, sum.buffers,
          knows_tensors ? std::optional(sum.tensors) : std::nullopt};
}

std::vector<report::Kernel> kernels_of(const replay::Run& run) {
  std::map<std::pair<std::string, size_t>, uint64_t> counts;
  for (size_t index = 0; index < run.endings.size(); ++index) {
    const Summary& process = run.process(index);
    for (const capture::LaunchRecord& launches : process.launches) {
      counts[{demangled(process.kernels[launches.kernel]),
              run.map.index(index, launches.device)}] += launches.count;
    }
  }
  std::vector<report::Kernel> kernels;
  for (const auto& [key, count] : counts) {
    const replay::RunDevice& card = run.map.devices()[key.second];
    if (count > 0)
      kernels.push_back({key.first, card.name(), run.capture.host_label(card.host), count});
  }
  std::ranges::stable_sort(kernels, std::greater(), &report::Kernel::launches);
  return kernels;
}

}  // namespace

Report analyze(const Capture& capture, uint64_t warmup) {
  return analyze(replay::Run(capture, warmup));
}

Report analyze(const replay::Run& run) {
  const Capture& capture = run.capture;
  const bool detailed = std::ranges::all_of(capture.processes, &Summary::knows_holders);
  Report report;
  add_outcome(capture, report);
  for (size_t index = 0; index < run.map.devices().size(); ++index) {
    report::Device& device = report.devices.emplace_back(device_of(run, index, run.parts(index)));
    static_cast<report::Level&>(device) = run.level(index);
    if (detailed) device.detail = device_detail(run, index);
  }
  report.managed = run.level(run.map.index(format::kManaged));
  report.pinned = run.level(run.map.index(format::kPinned));
  report.imported = run.level(run.map.index(format::kImported));
  if (saw_cuda_use(report)) report.memory = memory_of(run);
  for (size_t index = 0; index < capture.processes.size(); ++index) {
    report.processes.push_back(process_of(run, index, detailed));
  }
  report.kernels = kernels_of(run);
  if (detailed) report.detail = run_detail(run);
  add_findings(run, report);
  add_pool_findings(run, report);
  add_layers(run, report);
  add_trust(capture, run.replay, run.map, report);
  add_kept_findings(run, report);
  add_endings(run, report);
  add_read_backs(run, report);
  advice::add_advice(run, report);
  add_snapshot_gaps(run, report);
  report.nvidia_smi = untracked(capture, run.map);
  std::ranges::move(nvml_findings(capture, run.map), std::back_inserter(report.findings));
  if (report.simulated && report.simulated->assumed)
    report.simulated->verdict = render::answer_of(report).call;
  return report;
}

bool has_events(const Path& run) { return is_folder(run) || snapshots::is_snapshot_file(run); }

Capture load_capture(const std::vector<Path>& paths, std::string_view what,
                     std::optional<uint64_t> rank) {
  for (const Path& path : paths) {
    if (!has_events(path))
      throw Error("{} is a file; {} needs the events in the capture folder", path.string(), what);
  }
  if (const auto snapshot = std::ranges::find_if_not(paths, is_folder); snapshot != paths.end()) {
    if (std::ranges::any_of(paths, is_folder))
      throw Error("{} is a snapshot, and cannot be merged with a capture", snapshot->string());
    if (rank) throw Error("--rank: a snapshot has no rank; name only that rank's file");
    return snapshots::open_snapshots(paths);
  }
  return capture::open_capture(paths, rank);
}

Report load_run(const std::vector<Path>& paths, uint64_t warmup) {
  for (const Path& path : paths) {
    if (has_events(path)) continue;
    if (paths.size() == 1) return render::read_report(path);
    throw Error("{} is a file, and only capture folders can be merged", path.string());
  }
  return analyze(load_capture(paths, "a report"), warmup);
}

}  // namespace gpumem::analysis

#include "analyzer/analysis/snapshot_gaps.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/render/site_text.h"

namespace gpumem::analysis {
namespace {

std::vector<std::string> gaps_of(const report::Device& device, const report::SnapshotTrace& trace) {
  const std::string name = render::device_label(device.device, device.host);
  std::vector<std::string> gaps;
  if (trace.trace == "none") {
    gaps.push_back(fmt::format(
        "{} has no trace, so its figures are those of the snapshot's moment, and its peaks may "
        "have "
        "been far higher. Call torch.cuda.memory._record_memory_history() at the program's start",
        name));
  } else if (trace.trace == "partial") {
    gaps.push_back(fmt::format(
        "the trace of {} begins with {} in use and {} reserved: recording began late, or "
        "max_entries dropped its start. An earlier peak may have been higher",
        name, human_size(trace.in_use_at_start), human_size(trace.reserved_at_start)));
  }
  if (trace.sizes == "requested") {
    gaps.push_back(fmt::format(
        "the bytes in use on {} are those that were requested, as in PyTorch's viewer. "
        "max_memory_allocated() also counts what the pool adds to a request, {}",
        name,
        trace.peak_of_blocks
            ? fmt::format("and came to at least {} bytes", grouped(*trace.peak_of_blocks))
            : "which did not follow the rules that gpumem knows"));
  }
  return gaps;
}

}  // namespace

void add_snapshot_gaps(const replay::Run& run, report::Report& report) {
  if (!report.is_of_snapshots()) return;
  std::vector<std::string> gaps{
      "a snapshot sees only PyTorch's pool. The card also holds the CUDA context, and what NCCL, "
      "other libraries and other processes took"};
  for (report::Device& device : report.devices) {
    if (device.snapshot) std::ranges::move(gaps_of(device, *device.snapshot), back_inserter(gaps));
    if (device.detail) device.detail->libraries.reset();
  }
  for (const capture::Summary& process : run.capture.processes) {
    const std::string start = run.capture.processes.size() > 1 ? process.host + ": " : "";
    for (const std::string& note : process.snapshot->notes) gaps.push_back(start + note);
  }
  auto next = report.findings.begin();
  for (std::string& gap : gaps)
    next = report.findings.insert(next, {FindingKind::snapshot, std::move(gap)}) + 1;
}

}  // namespace gpumem::analysis

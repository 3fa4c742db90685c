#include "analyzer/estimate/sample.h"

#include "analyzer/analysis/analyze.h"
#include "analyzer/base/error.h"
#include "analyzer/capture/uncached_pools.h"
#include "analyzer/render/text.h"
#include "analyzer/replay/run.h"

namespace gpumem::estimate {
namespace {

uint64_t mixed(uint64_t hash, const std::string& text) {
  return hash * 0x9e3779b97f4a7c15 + std::hash<std::string>()(text);
}

Sample::Keys keys_of(const report::Stack& stack) {
  Sample::Keys keys{0, 0};
  for (const report::Frame& frame : stack) {
    const std::string place = fmt::format("{}:{}", frame.function, frame.line.value_or(0));
    keys.fine = mixed(keys.fine, place);
    if (frame.language) keys.coarse = mixed(keys.coarse, place);
    if (keys.work != Sample::Work::other) continue;
    if (frame.function.find("gpu_reduce_kernel") != std::string::npos)
      keys.work = Sample::Work::scratch;
    if (frame.function.starts_with("at::_ops::sum_dim_IntList::")) keys.work = Sample::Work::sum;
  }
  return keys;
}

void add_keys(Sample& sample, const replay::Run& run, size_t process) {
  std::map<format::SiteId, Sample::Keys> by_site;
  for (const replay::Block& block : sample.trace.blocks) {
    const auto [entry, is_new] = by_site.try_emplace(block.site);
    if (is_new)
      entry->second =
          keys_of(run.sites.stack(process, run.process(process).sites[index_of(block.site)].stack));
    const std::string place =
        fmt::format("{} {} {} {}", block.step, static_cast<int>(block.pass), block.in_pool,
                    block.layer != replay::kNoLayer ? sample.trace.layers[block.layer].name : "");
    // Without PyTorch, only the stack tells one call from another.
    const bool has_pass = block.in_pool && sample.allocator != Allocator::unknown;
    sample.keys.push_back({mixed(entry->second.fine, place),
                           mixed(has_pass ? entry->second.coarse : entry->second.fine, place),
                           entry->second.work});
  }
}

void check_run(const std::string& name, const report::Report& report) {
  if (report.is_of_snapshots())
    throw Error("{} is a snapshot; an estimate needs the capture folder of a run", name);
  if (report.unreliable) throw Error("{} is unreliable: {}", name, report.reasons.at(0));
  if (const auto why = render::why_incomplete(report))
    throw Error("{} is incomplete: {}", name, *why);
}

}  // namespace

Sample read_sample(const Path& folder, uint64_t batch) {
  Sample sample;
  sample.name = folder.string();
  sample.batch = batch;
  const capture::Capture capture = analysis::load_capture({folder}, "an estimate");
  const replay::Run run(capture, 0);
  const report::Report report = analysis::analyze(run);
  check_run(sample.name, report);
  sample.simulated = report.simulated;

  replay::Parts parts;
  for (size_t process = 0; process < capture.processes.size(); ++process) {
    for (const auto& [account, record] : run.process(process).devices) {
      if (run.counters({process, account}).peak > 0) parts.push_back({process, account});
    }
  }
  if (parts.empty()) throw Error("{} allocated nothing on a GPU", sample.name);
  sample.is_one_of_several = parts.size() > 1;
  const auto in_use = [&](replay::Part part) {
    return has_only_uncached_pools(run.process(part.process), part.account)
               ? 0
               : run.counters({part.process, format::in_use_of(part.account)}).peak;
  };
  const replay::Part part = *std::ranges::max_element(
      parts, {}, [&](replay::Part one) { return std::pair(in_use(one), run.counters(one).peak); });
  const capture::Summary& summary = run.process(part.process);
  if (run.is_thinned(part.process))
    throw Error("{} has lost its first events; raise --max-capture, or use --steps", sample.name);
  if (!summary.knows_layers) throw Error("{} is from an older gpumem; run it again", sample.name);
  if (summary.has_pool_totals(format::in_use_of(part.account)))
    throw Error("{} ran a JAX that told only its totals", sample.name);

  sample.trace = run.read_trace(part.process);
  std::erase_if(sample.trace.blocks,
                [&](const replay::Block& block) { return block.device != part.account; });
  std::erase_if(sample.trace.heights,
                [&](const auto& height) { return height.device != part.account; });
  sample.whole_run.peak = run.counters(part).peak;
  if (in_use(part) > 0) {
    sample.whole_run.in_use = in_use(part);
    sample.allocator = !summary.pools_on(part.account).is_only(format::Pool::pytorch)
                           ? Allocator::unknown
                       : sample.trace.maps_segments ? Allocator::pytorch_expandable
                                                    : Allocator::pytorch;
  }
  sample.threads = summary.devices.at(part.account).threads;
  if (element_size(summary.data_type)) sample.dtype = summary.data_type;
  add_keys(sample, run, part.process);
  return sample;
}

}  // namespace gpumem::estimate

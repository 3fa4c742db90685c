#include "analyzer/analysis/layer_report.h"

#include <fmt/format.h>

#include "analyzer/analysis/kept_report.h"
#include "analyzer/base/strings.h"
#include "analyzer/replay/layer_figures.h"

namespace gpumem::analysis {
namespace {

// Ranks that share a device have the same layers, and each figure is the highest of theirs.
class LayerRows {
 public:
  void add(const replay::LayerName& name, const report::Device& device,
           const report::TypeBytes& bytes) {
    if (bytes.sum() == 0) return;
    report::TypeBytes& row = hold_place(name, device).bytes;
    for (size_t type = 0; type < row.size(); ++type) row[type] = std::max(row[type], bytes[type]);
  }
  // For a layer that may get its bytes only after later ones have theirs.
  report::Layer& hold_place(const replay::LayerName& name, const report::Device& device) {
    const auto [entry, is_new] = numbers_.try_emplace({name, &device}, rows_.size());
    if (is_new) rows_.push_back({name.name, name.type, device.device, device.host});
    return rows_[entry->second];
  }
  std::vector<report::Layer> take() {
    std::erase_if(rows_, [](const report::Layer& row) { return row.bytes.sum() == 0; });
    return std::move(rows_);
  }

 private:
  std::map<std::pair<replay::LayerName, const report::Device*>, size_t> numbers_;
  std::vector<report::Layer> rows_;
};

uint64_t telling_peak(const report::Device& device) {
  return device.detail && device.detail->in_use ? device.detail->in_use->peak : device.peak;
}

// Calls visit(device) for the run's entry of a process's device, and for the process's own.
void each_entry(const replay::Run& run, replay::Part part, report::Report& report, auto visit) {
  report::Device& device = report.devices[run.map.index(part.process, part.account)];
  for (report::Device& own : report.processes[part.process].devices) {
    if (own.device == device.device && own.detail) visit(own, *own.detail);
  }
  if (device.detail) visit(device, *device.detail);
}

// Each device's peak by type.
using Splits = std::map<format::Account, report::TypeBytes>;

Splits read_layers(const replay::Run& run, size_t process, report::Report& report,
                   LayerRows& rows) {
  const capture::Summary& summary = run.process(process);
  Splits splits;
  run.read_trace_in_parts(process, [&](const replay::Trace& trace) {
    if (trace.is_cut_short && !trace.layers.empty()) {
      report.findings.push_back(
          {FindingKind::layers_incomplete,
           fmt::format("process {}: its layers' figures are those of its first {}blocks",
                       summary.pid,
                       trace.period.from == 0 ? grouped(replay::kMostBlocks) + " " : "")});
    }
    for (const auto& [account, record] : summary.devices) {
      if (summary.has_pool_totals(format::in_use_of(account))) continue;
      const auto [bytes, split] = replay::figures_on(trace, account);
      for (size_t layer = 0; layer < bytes.size(); ++layer)
        rows.add(trace.layers[layer], report.devices[run.map.index(process, account)],
                 bytes[layer]);
      if (split.sum() > splits[account].sum()) splits[account] = split;
    }
  });
  return splits;
}

// The blocks of many earlier steps are reborn as if in one, so before `period` only the types that
// do not count by step are right.
std::vector<report::TypeBytes> kept_layer_bytes(const replay::Trace& trace,
                                                const std::vector<replay::Block>& blocks,
                                                replay::Period period) {
  using enum format::MemoryType;
  auto bytes = replay::layer_bytes(blocks, trace.layers.size(), period);
  const auto lasting = replay::layer_bytes(blocks, trace.layers.size(), trace.period);
  for (size_t layer = 0; layer < bytes.size(); ++layer) {
    for (const format::MemoryType type : {parameters, parameter_gradients, updater_state})
      bytes[layer][type] = lasting[layer][type];
  }
  return bytes;
}

// Nothing if no steps were kept.
std::optional<Splits> read_kept_layers(const replay::Run& run, size_t process,
                                       report::Report& report, LayerRows& rows) {
  const capture::Summary& summary = run.process(process);
  Splits splits;
  bool has_layers = false;
  const auto take = [&](const replay::Trace& trace, replay::Period period) {
    has_layers |= !trace.layers.empty();
    for (const auto& [account, record] : summary.devices) {
      if (summary.has_pool_totals(format::in_use_of(account))) continue;
      std::vector<replay::Block> blocks = replay::blocks_on(trace, account);
      if (run.counters({process, format::in_use_of(account)}).peak > 0)
        std::erase_if(blocks, [](const replay::Block& block) { return !block.in_pool; });
      const auto bytes = kept_layer_bytes(trace, blocks, period);
      const report::Device& device = report.devices[run.map.index(process, account)];
      for (size_t layer = 0; layer < bytes.size(); ++layer) {
        rows.hold_place(trace.layers[layer], device);
        rows.add(trace.layers[layer], device, bytes[layer]);
      }
      // A later moment may reach the same level with other blocks.
      const uint64_t peak = run.kept(process)->peak_event(account);
      const auto block = std::ranges::lower_bound(blocks, peak, {}, &replay::Block::event);
      if (block != blocks.end() && block->event == peak && period.has(block->born))
        splits[account] = replay::split_at_peak(blocks, trace.period);
    }
  };
  if (!read_kept_traces(run, process, take)) return std::nullopt;
  if (has_layers) {
    report.findings.push_back(
        {FindingKind::layers_incomplete,
         fmt::format("process {}: its layers' figures are those of the steps that were kept, such "
                     "as those around its peak",
                     summary.pid)});
  }
  return splits;
}

// Of processes that share a device, each figure is the highest.
void add_kv_caches(const replay::Run& run, size_t process, report::Report& report) {
  for (const auto& [account, own] : run.process(process).kv_caches) {
    const uint64_t peak = run.counters({process, format::in_use_of(account)}).peak;
    each_entry(run, {process, account}, report, [&, &own = own](auto& device, auto& detail) {
      report::KvCache& cache = detail.kv_cache ? *detail.kv_cache : detail.kv_cache.emplace();
      if (own.knows_at_peak && peak == telling_peak(device)) cache.at_peak = own.at_peak;
      cache.outside_pool = std::max(cache.outside_pool, own.outside_pool);
      if (own.peak < cache.peak) return;
      cache.peak = own.peak;
      cache.bytes_per_token =
          own.bytes_per_token > 0 ? std::optional(own.bytes_per_token) : std::nullopt;
    });
  }
}

}  // namespace

void add_layers(const replay::Run& run, report::Report& report) {
  if (!report.detail || report.is_of_snapshots() ||
      !std::ranges::all_of(run.capture.processes, &capture::Summary::knows_layers))
    return;
  LayerRows rows;
  bool complete = true;
  for (size_t process = 0; process < run.endings.size(); ++process) {
    const capture::Summary& summary = run.process(process);
    add_kv_caches(run, process, report);
    if (summary.layers.empty() && summary.scopes.empty()) continue;
    const std::optional<Splits> splits = run.is_thinned(process)
                                             ? read_kept_layers(run, process, report, rows)
                                             : read_layers(run, process, report, rows);
    complete &= splits.has_value();
    for (const auto& [account, split] : splits.value_or(Splits())) {
      each_entry(run, {process, account}, report, [&split = split](auto& device, auto& detail) {
        // Otherwise the peak is several processes', or came after the trace.
        if (split.sum() == telling_peak(device) && split.sum() > 0) detail.by_type = split;
      });
    }
  }
  if (complete) report.detail->layers = rows.take();
}

}  // namespace gpumem::analysis

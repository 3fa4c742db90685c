#include "analyzer/render/layer_text.h"

#include <fmt/format.h>

#include <map>

#include "analyzer/base/strings.h"
#include "analyzer/render/site_text.h"
#include "analyzer/report/layer_names.h"

namespace gpumem::render {
namespace {

constexpr size_t kLayersShown = 20;

// Without labels, a scope has only working and cached memory.
bool has_telling_layers(const report::Report& report) {
  if (!report.detail || !report.detail->layers) return false;
  return std::ranges::any_of(*report.detail->layers, [](const report::Layer& layer) {
    return layer.bytes.sum() >
           layer.bytes[format::MemoryType::working] + layer.bytes[format::MemoryType::cached];
  });
}

}  // namespace

std::vector<FoldedLayer> folded_layers(const std::vector<report::Layer>& layers) {
  std::vector<FoldedLayer> rows;
  std::vector<std::vector<std::string>> names;
  std::map<std::tuple<std::string, std::string, std::string, uint64_t>, std::vector<size_t>>
      families;
  for (const report::Layer& layer : layers) {
    std::vector<size_t>& family =
        families[{report::layer_family(layer.name), layer.type,
                  device_label(layer.device, layer.host), layer.bytes[0]}];
    // Only the latest few, so that a long family of unlike layers costs little.
    const auto latest = std::span(family).last(std::min<size_t>(family.size(), 8));
    const auto alike = std::ranges::find_if(latest, [&](size_t row) {
      const auto [low, high] = std::minmax({rows[row].bytes.sum(), layer.bytes.sum()});
      return high - low <= high / 10;
    });
    if (alike == latest.end()) {
      family.push_back(rows.size());
      rows.push_back({layer});
      names.push_back({layer.name});
      continue;
    }
    FoldedLayer& row = rows[*alike];
    ++row.times;
    names[*alike].push_back(layer.name);
    for (const size_t type : report::kLayerTypes)
      row.bytes[type] = std::max(row.bytes[type], layer.bytes[type]);
  }
  for (size_t row = 0; row < rows.size(); ++row) rows[row].name = report::folded_name(names[row]);
  return rows;
}

Table layer_table(const std::vector<report::Layer>& all, bool with_devices) {
  const std::vector<FoldedLayer> layers = folded_layers(all);
  std::vector<const FoldedLayer*> shown;
  report::TypeBytes sums{};
  for (const FoldedLayer& layer : layers) {
    shown.push_back(&layer);
    for (const size_t type : report::kLayerTypes) sums[type] += layer.bytes[type];
  }
  std::ranges::stable_sort(shown, std::greater(),
                           [](const FoldedLayer* one) { return one->times * one->bytes.sum(); });
  shown.resize(std::min(shown.size(), kLayersShown));
  std::ranges::sort(shown);

  constexpr const char* kHeadings[] = {"parameters",  "gradients",  "updater",
                                       "activations", "act. grads", "working",
                                       "cached",      "",           "KV cache"};
  const auto row = [&](auto cell, const std::string& last) {
    std::vector<std::string> cells;
    for (const size_t type : report::kLayerTypes) {
      if (sums[type] > 0) cells.emplace_back(cell(type));
    }
    cells.push_back(last);
    return cells;
  };
  const std::vector<std::string> heading =
      row([&](size_t type) { return kHeadings[type]; }, "layer");
  Table table(std::string(heading.size() - 1, 'r') + 'l');
  table.add(heading);
  for (const FoldedLayer* layer : shown) {
    const bool says_class =
        !layer->type.empty() && layer->type != "scope" && layer->type != layer->name;
    table.add(row(
        [&](size_t type) { return layer->bytes[type] > 0 ? human_size(layer->bytes[type]) : "-"; },
        shortened(layer->name, 60) + (says_class ? " (" + shortened(layer->type, 40) + ")" : "") +
            (layer->times > 1 ? fmt::format(", {} times", grouped(layer->times)) : "") +
            (with_devices ? " on " + device_label(layer->device, layer->host) : "")));
  }
  if (const size_t rest = layers.size() - shown.size(); rest > 0)
    table.end_with(fmt::format("and {} smaller ones, with --format json", grouped(rest)));
  return table;
}

Table layer_table(const report::Report& report) {
  if (!has_telling_layers(report) || !report.detail || !report.detail->layers) return Table("");
  return layer_table(*report.detail->layers, report.devices.size() > 1);
}

Table type_table(const report::TypeBytes& bytes) {
  Table table("rrl");
  table.add({"bytes", "share", "type"});
  const auto add = [&](size_t type) {
    if (bytes[type] > 0)
      table.add(
          {human_size(bytes[type]), percent(bytes[type], bytes.sum()), report::type_words(type)});
  };
  std::ranges::for_each(report::kLayerTypes, add);
  add(report::kOther);
  return table;
}

Table type_table(const report::Report& report, const report::Device& device) {
  if (!has_telling_layers(report) || !device.detail || !device.detail->by_type) return Table("");
  return type_table(*device.detail->by_type);
}

std::string kv_cache_words(const report::Device& device) {
  if (!device.detail || !device.detail->kv_cache) return "";
  const report::KvCache& cache = *device.detail->kv_cache;
  std::string words = "KV cache up to " + human_size(cache.peak);
  if (cache.outside_pool > 0) {
    words += cache.outside_pool == cache.peak
                 ? ", all outside the pool"
                 : fmt::format(", {} of it outside the pool", human_size(cache.outside_pool));
  }
  if (cache.bytes_per_token)
    words += fmt::format("; {} for each token", human_size(*cache.bytes_per_token));
  return words;
}

}  // namespace gpumem::render

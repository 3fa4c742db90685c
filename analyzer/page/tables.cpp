#include "analyzer/page/tables.h"

#include <fmt/ranges.h>

#include "analyzer/base/strings.h"
#include "analyzer/render/kernel_names.h"
#include "analyzer/render/layer_text.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/text.h"

namespace gpumem::page {
namespace {

using render::device_label;
using report::Report;
using Labels = std::set<std::string>;  // of devices

// A column's kind is "text", "bytes", "signed" or "count". A null cell is not known.
class Sheet {
 public:
  // It is sorted by the column `key` at first, and keeps the rows that are largest there.
  Sheet(const char* title, size_t key, Json::initializer_list_t columns)
      : title_(title), key_(key), columns_(Json::array(columns)) {}

  void add_column(const std::string& name, const char* kind) { columns_.push_back({name, kind}); }
  Json& add(Json::initializer_list_t cells) { return rows_.emplace_back(Json::array(cells)); }

  void write(Json& tables, const char* note = "") {
    constexpr size_t kRoom = size_t{256} << 10;
    constexpr size_t kLongestCell = 500;
    if (rows_.empty()) return;
    std::ranges::stable_sort(rows_, std::greater(), [&](const Json& row) {
      return row[key_].is_null() ? 0 : std::abs(row[key_].get<double>());
    });
    Json shown = Json::array();
    for (size_t bytes = 0; shown.size() < rows_.size() && bytes < kRoom;
         bytes += shown.back().size() * 6) {
      for (Json& cell : shown.emplace_back(std::move(rows_[shown.size()]))) {
        if (!cell.is_string()) continue;
        cell = render::shortened(cell, kLongestCell);
        bytes += cell.get_ref<const std::string&>().size();
      }
    }
    tables.push_back({{"title", title_},
                      {"note", note},
                      {"key", key_},
                      {"columns", columns_},
                      {"rows", shown},
                      {"more", rows_.size() - shown.size()}});
  }

 private:
  const char* title_;
  size_t key_;
  Json columns_;
  std::vector<Json> rows_;
};

Json column(const char* name, const char* kind = "text") { return Json::array({name, kind}); }

bool is_among(const auto& entry, const Labels& labels) {
  return labels.contains(device_label(entry.device, entry.host));
}

void add_layers(std::vector<report::Layer> layers, const Labels& hidden, Json& tables) {
  std::erase_if(layers, [&](const report::Layer& one) { return is_among(one, hidden); });
  Sheet sheet("Layers", 3,
              {column("layer"), column("class"), column("device"), column("sum", "bytes")});
  std::vector<size_t> types(report::kLayerTypes.begin(), report::kLayerTypes.end());
  const auto has_cache = [](const report::Layer& one) { return one.bytes[report::kKvCache] > 0; };
  if (std::ranges::none_of(layers, has_cache)) std::erase(types, report::kKvCache);
  for (const size_t type : types) sheet.add_column(report::type_words(type), "bytes");
  for (const render::FoldedLayer& layer : render::folded_layers(layers)) {
    Json& row = sheet.add(
        {layer.name + (layer.times > 1 ? fmt::format(", {} times", grouped(layer.times)) : ""),
         layer.type, device_label(layer.device, layer.host), layer.bytes.sum()});
    for (const size_t type : types) row.push_back(layer.bytes[type]);
  }
  sheet.write(tables,
              "Each figure is the most that the layer had of that type at one time. Where layers "
              "repeat, it is that of one of them.");
}

void add_tensors(const Report& report, const Labels& hidden, Json& tables) {
  Sheet sheet(
      "Largest tensors at the peak", 6,
      {column("variable"), column("shape"), column("type"), column("layer"), column("made at"),
       column("device"), column("bytes", "bytes"), column("tensors", "count")});
  for (const report::Device& device : report.devices) {
    const auto outlook = device.detail ? device.detail->outlook : std::nullopt;
    if (!outlook || !outlook->tensors || is_among(device, hidden)) continue;
    for (const report::Tensor& one : *outlook->tensors) {
      sheet.add(
          {one.name.value_or(""),
           one.shape ? fmt::format("{} {}", one.dtype.value_or("?"), fmt::join(*one.shape, " x "))
                     : "",
           replaced(one.type, "_", " "), one.layer.value_or(""), render::headline(one.site.stack),
           device_label(device.device, device.host), one.site.bytes, encode_json(one.site.count)});
    }
  }
  sheet.write(tables);
}

void add_leaks(const Report& report, const report::RunDetail& detail, const Labels& hidden,
               Json& tables) {
  Sheet sheet("Leaks", 3,
              {column("site"), column("memory"), column("library"), column("bytes", "bytes"),
               column("blocks", "count")});
  const auto add = [&](const std::string& where, const std::optional<report::Sites>& leaks) {
    for (const report::Site& site : folded(leaks.value_or(report::Sites())))
      sheet.add({render::one_line(site), where, site.library.value_or(""), site.bytes,
                 encode_json(site.count)});
  };
  for (const report::Device& device : report.devices) {
    if (device.detail && !is_among(device, hidden))
      add(device_label(device.device, device.host), device.detail->leaks);
  }
  for (const report::OtherMemory& other : detail.other_memory) add(other.memory, other.leaks);
  sheet.write(tables, "Allocations that the program never freed.");
}

void add_scopes(const std::vector<report::Scope>& scopes, const Labels& hidden, Json& tables) {
  Sheet sheet(
      "Scopes", 3,
      {column("scope"), column("device"), column("calls", "count"), column("peak", "bytes"),
       column("net", "signed"), column("in-use peak", "bytes"), column("in-use net", "signed")});
  for (const report::Scope& scope : scopes) {
    if (is_among(scope, hidden)) continue;
    const auto& pool = scope.in_use;
    sheet.add({scope.name, device_label(scope.device, scope.host), scope.calls, scope.peak,
               scope.net, pool ? Json(pool->peak) : Json(), pool ? Json(pool->net) : Json()});
  }
  sheet.write(
      tables,
      "The peak is the process's while the scope was open; net is what its calls left behind.");
}

void add_kernels(std::vector<report::Kernel> kernels, const Labels& hidden, Json& tables) {
  std::erase_if(kernels, [&](const report::Kernel& one) { return is_among(one, hidden); });
  Sheet sheet("Kernels", 2, {column("kernel"), column("device"), column("launches", "count")});
  std::vector<std::string> names;
  names.reserve(kernels.size());
  for (const report::Kernel& kernel : kernels) names.push_back(kernel.name);
  names = render::short_kernel_names(names);
  for (size_t index = 0; index < names.size(); ++index) {
    const report::Kernel& kernel = kernels[index];
    sheet.add({names[index], device_label(kernel.device, kernel.host), kernel.launches});
  }
  sheet.write(tables);
}

void add_processes(const Report& report, Json& tables) {
  Sheet sheet(
      "Processes", 3,
      {column("process"), column("command"), column("device"), column("peak", "bytes"),
       column("in-use peak", "bytes"), column("at the end", "bytes"),
       column("allocations", "count"), column("failed", "count"), column("launches", "count")});
  for (const report::Process& process : report.processes) {
    for (const report::Device& device : process.devices) {
      Json in_use;
      if (device.detail && device.detail->in_use) in_use = device.detail->in_use->peak;
      sheet.add({render::process_label(report, process), command_line(process.command),
                 device.device, device.peak, in_use, device.current, device.allocations,
                 device.failed_allocations, encode_json(device.launches)});
    }
  }
  sheet.write(
      tables,
      "Each process's own figures. A device's peak is that of one moment, and so not their sum.");
}

Sheet change_sheet(const char* title, const char* what) {
  return {title,
          5,
          {column(what), column("device"), column("figure"), column("old", "bytes"),
           column("new", "bytes"), column("change", "signed")}};
}

}  // namespace

Json tables_of(const Report& report, const std::set<size_t>& hidden) {
  Labels labels;
  for (const size_t index : hidden)
    labels.insert(device_label(report.devices[index].device, report.devices[index].host));
  Json tables = Json::array();
  if (const auto& detail = report.detail) {
    add_tensors(report, labels, tables);
    if (detail->layers) add_layers(*detail->layers, labels, tables);
    add_leaks(report, *detail, labels, tables);
    add_scopes(detail->scopes, labels, tables);
  }
  add_kernels(report.kernels, labels, tables);
  add_processes(report, tables);
  return tables;
}

Json tables_of(const compare::Diff& diff) {
  Sheet layers = change_sheet("Layers", "layer");
  Sheet scopes = change_sheet("Scopes", "scope");
  Sheet libraries = change_sheet("Libraries", "library");
  for (const compare::DeviceDiff& device : diff.devices) {
    const auto add = [&](Sheet& sheet, const std::string& name, const std::string& figure,
                         const compare::Pair& pair) {
      if (!pair.differs()) return;
      Json change;
      if (pair.before && pair.after)
        change = static_cast<int64_t>(static_cast<uint64_t>(*pair.after) - *pair.before);
      sheet.add({name, device_label(device.device, device.host), figure, encode_json(pair.before),
                 encode_json(pair.after), change});
    };
    for (const compare::LayerDiff& layer :
         device.layers.value_or(std::vector<compare::LayerDiff>())) {
      for (const size_t type : report::kLayerTypes)
        add(layers, layer.name, report::type_words(type), layer.bytes[type]);
    }
    for (const compare::ScopeDiff& scope : device.scopes) {
      add(scopes, scope.name, "peak", scope.peak);
      add(scopes, scope.name, "in-use peak", scope.in_use_peak);
      add(scopes, scope.name, "net", scope.net);
    }
    for (const compare::LibraryDiff& library : device.libraries) {
      const std::string name = library.library.value_or("(unknown)");
      add(libraries, name, "at the peak", library.at_peak);
      add(libraries, name, "its own peak", library.peak);
      add(libraries, name, "leaked", library.leaked);
    }
  }
  Json tables = Json::array();
  for (Sheet* sheet : {&layers, &scopes, &libraries}) sheet->write(tables);
  return tables;
}

}  // namespace gpumem::page

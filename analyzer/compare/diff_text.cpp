// A diff in each format.
#include "analyzer/base/strings.h"
#include "analyzer/compare/changes_json.h"
#include "analyzer/compare/diff.h"
#include "analyzer/render/markup.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/stack_json.h"
#include "analyzer/render/table.h"

namespace gpumem::compare {

void fields(auto& visit, Pair& value) {
  FIELD(before);
  FIELD(after);
}

void fields(auto& visit, LibraryDiff& value) {
  FIELD(library);
  FIELD(at_peak);
  FIELD(peak);
  FIELD(leaked);
}

void fields(auto& visit, ScopeDiff& value) {
  FIELD(name);
  FIELD(calls);
  FIELD(peak);
  FIELD(net);
  FIELD(in_use_peak);
}

void fields(auto& visit, LayerDiff& value) {
  FIELD(name);
  FIELD(type);
  for (const size_t type : report::kLayerTypes) {
    const Pair& pair = value.bytes[type];
    if (type != report::kKvCache || pair.before > 0 || pair.after > 0)
      visit(report::kTypeNames[type], value.bytes[type]);
  }
}

void fields(auto& visit, KvCacheDiff& value) {
  FIELD(peak);
  FIELD(bytes_per_token);
}

void fields(auto& visit, PartDiff& value) {
  FIELD(what);
  FIELD(bytes);
}

void fields(auto& visit, DeviceDiff& value) {
  FIELD(device);
  OMISSIBLE_FIELD(host);
  FIELD(only_in);
  FIELD(peak);
  FIELD(in_use_peak);
  OMISSIBLE_FIELD(kv_cache);
  FIELD(current);
  FIELD(leaked);
  FIELD(growth_per_step);
  FIELD(allocations);
  FIELD(failed_allocations);
  FIELD(launches);
  FIELD(at_peak);
  FIELD(in_use_at_peak);
  FIELD(leaks);
  FIELD(libraries);
  FIELD(scopes);
  FIELD(layers);
  OMISSIBLE_FIELD(parts);
}

void fields(auto& visit, Side& value) {
  FIELD(command);
  FIELD(simulated);
  FIELD(unreliable);
}

void fields(auto& visit, Diff& value) {
  FIELD(before);
  FIELD(after);
  FIELD(warnings);
  OMISSIBLE_FIELD(first_difference);
  FIELD(devices);
}

namespace {

using render::Table;

constexpr size_t kRowsShown = 12;

enum class Unit : uint8_t { bytes, count };

// Each table has the same columns: old, new, the change, and what it is of.
class Rows {
 public:
  void add(const Pair& pair, const std::string& what, Unit unit = Unit::bytes) {
    const auto text = [&](std::optional<int64_t> value) -> std::string {
      if (!value) return "?";
      if (unit == Unit::count) return std::to_string(*value);
      return *value < 0 ? signed_size(*value) : human_size(*value);
    };
    std::string change;
    if (pair.before && pair.after && pair.differs()) {
      const auto rise = static_cast<int64_t>(static_cast<uint64_t>(*pair.after) - *pair.before);
      change = unit == Unit::count ? fmt::format("{:+}", rise) : signed_size(rise);
    }
    const bool share = unit == Unit::bytes && pair.before > 0 && pair.after >= 0 && pair.differs();
    rows_.push_back({text(pair.before), text(pair.after), change,
                     share ? percent_change(pair.before.value_or(0), pair.after.value_or(0)) : "",
                     what});
  }
  void add_if_changed(const Pair& pair, const std::string& what, Unit unit = Unit::bytes) {
    if (pair.differs()) add(pair, what, unit);
  }

  // `unlisted` more than those that were added.
  Table table(size_t unlisted = 0) const {
    Table table("rrrrl");
    table.add({"old", "new", "change"});
    const size_t shown = std::min(rows_.size(), 2 * kRowsShown);
    for (size_t index = 0; index < shown; ++index) table.add(rows_[index]);
    if (const size_t rest = unlisted + rows_.size() - shown; rest > 0)
      table.end_with(fmt::format("and {} more, with --format json", grouped(rest)));
    return table;
  }

 private:
  std::vector<std::vector<std::string>> rows_;
};

Table figure_table(const DeviceDiff& device) {
  Rows rows;
  rows.add(device.peak, "peak");
  if (device.in_use_peak.before || device.in_use_peak.after)
    rows.add(device.in_use_peak, "in-use peak");
  if (const std::optional<KvCacheDiff>& cache = device.kv_cache) {
    rows.add(cache->peak, "KV cache, at its most");
    rows.add_if_changed(cache->bytes_per_token, "KV cache, for each token");
  }
  rows.add_if_changed(device.leaked, "leaked");
  rows.add_if_changed(device.current, "at the end");
  rows.add_if_changed(device.growth_per_step, "growth a step");
  rows.add_if_changed(device.allocations, "allocations", Unit::count);
  rows.add_if_changed(device.failed_allocations, "failed allocations", Unit::count);
  rows.add_if_changed(device.launches, "launches", Unit::count);
  return rows.table();
}

Table part_table(const DeviceDiff& device) {
  Rows rows;
  for (const PartDiff& part : device.parts.value_or(std::vector<PartDiff>()))
    rows.add(part.bytes, part.what);
  return rows.table();
}

Table site_table(const std::optional<Changes>& changes) {
  Rows rows;
  const Changes shown = largest(changes.value_or(Changes()), kRowsShown);
  for (const Change& change : shown) {
    rows.add({change.before, change.after},
             change.site + (change.scope ? ", scope " + *change.scope : ""));
  }
  return rows.table(changes ? changes->size() - shown.size() : 0);
}

Table library_table(const DeviceDiff& device) {
  Rows rows;
  for (const LibraryDiff& library : device.libraries) {
    const std::string name = library.library.value_or("(unknown)");
    rows.add_if_changed(library.at_peak, name + ", at the peak");
    if (library.peak.before != library.at_peak.before ||
        library.peak.after != library.at_peak.after)
      rows.add_if_changed(library.peak, name + ", its own peak");
    rows.add_if_changed(library.leaked, name + ", leaked");
  }
  return rows.table();
}

Table scope_table(const DeviceDiff& device) {
  Rows rows;
  for (const ScopeDiff& scope : device.scopes) {
    const std::string name = render::shortened(scope.name, 100);
    rows.add_if_changed(scope.peak, name + ", peak");
    rows.add_if_changed(scope.in_use_peak, name + ", in-use peak");
    rows.add_if_changed(scope.net, name + ", net");
    rows.add_if_changed(scope.calls, name + ", calls", Unit::count);
  }
  return rows.table();
}

// The largest changes first.
Table layer_table(const DeviceDiff& device) {
  std::multimap<uint64_t, std::pair<Pair, std::string>, std::greater<>> changes;
  for (const LayerDiff& layer : device.layers.value_or(std::vector<LayerDiff>())) {
    for (const size_t type : report::kLayerTypes) {
      // A scope's own are in the table of scopes.
      if (layer.type == "scope" && !report::is_telling(static_cast<report::MemoryType>(type)))
        continue;
      const Pair& pair = layer.bytes[type];
      const auto [low, high] = std::minmax({pair.before.value_or(0), pair.after.value_or(0)});
      changes.insert({static_cast<uint64_t>(high) - low,
                      {pair, render::shortened(layer.name, 80) + ", " + report::type_words(type)}});
    }
  }
  Rows rows;
  for (const auto& [size, change] : changes) rows.add_if_changed(change.first, change.second);
  return rows.table();
}

std::string device_text(const DeviceDiff& device, bool markdown) {
  std::string title = render::device_label(device.device, device.host);
  if (device.only_in)
    title += device.only_in == "before" ? ", only in the old run" : ", only in the new run";
  std::string out =
      markdown ? "\n### " + render::markdown_text(title) + "\n" + figure_table(device).markdown()
               : "\n" + printable(title) + "\n" + figure_table(device).text(4);
  const auto add = [&](const std::string& heading, const Table& table) {
    if (!table.has_body()) return;
    out += markdown ? "\n#### " + heading + "\n" + table.markdown()
                    : "\n  " + heading + "\n" + table.text(4);
  };
  if (!device.at_peak && device.peak.differs())
    out += fmt::format("\n{}The sites at the peak are not known for both runs.\n",
                       markdown ? "" : "  ");
  add("Where the simulator and the GPU part", part_table(device));
  add("Sites at the peak", site_table(device.at_peak));
  add("Sites in use within the pool, at its peak", site_table(device.in_use_at_peak));
  add("Sites that leak", site_table(device.leaks));
  add("Libraries", library_table(device));
  add("Layers", layer_table(device));
  add("Scopes", scope_table(device));
  return out;
}

std::string side_text(const char* which, const Side& side) {
  return fmt::format("{}: {}{}", which, render::shortened(command_line(side.command), 160),
                     side.simulated ? " (SIMULATED " + *side.simulated + ")" : "");
}

}  // namespace

void write_diff(const Diff& diff, const std::string& format, const Writer& write) {
  if (format != "json" && format != "yaml") return write(diff_text(diff, format));
  ValueWriter out(format == "json" ? Syntax::json : Syntax::yaml, write);
  begin_document(out, diff, "gpumem.diff/", 1, render::StackWriter());
  out.close();
}

std::string diff_text(const Diff& diff, const std::string& format) {
  const bool markdown = format == "markdown";
  std::vector<std::string> lines{side_text("old", diff.before), side_text("new", diff.after)};
  for (const std::string& warning : diff.warnings) lines.push_back("WARNING: " + warning);
  if (diff.first_difference) lines.push_back(*diff.first_difference);
  std::string out = markdown ? "## Changes in GPU memory\n" + render::markdown_list(lines) : "";
  for (const std::string& line : lines) out += markdown ? "" : printable(line) + "\n";
  for (const DeviceDiff& device : diff.devices) out += device_text(device, markdown);
  return out;
}

}  // namespace gpumem::compare

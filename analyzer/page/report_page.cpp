#include "analyzer/base/strings.h"
#include "analyzer/history/history.h"
#include "analyzer/page/answer.h"
#include "analyzer/page/document.h"
#include "analyzer/page/page.h"
#include "analyzer/page/ranks.h"
#include "analyzer/page/site_list.h"
#include "analyzer/page/tables.h"
#include "analyzer/page/verdict.h"
#include "analyzer/render/failure_text.h"
#include "analyzer/render/layer_text.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/text.h"

namespace gpumem::page {
namespace {

using report::Sites;

class ReportData {
 public:
  ReportData(const replay::Run& run, const report::Report& report)
      : run_(run),
        report_(report),
        ranks_(rank_view(report)),
        history_(history::read_history(run, 1, ranks_.hidden)) {
    const report::OutOfMemory* failure = render::main_failure(report);
    if (failure != nullptr && report.detail)
      main_failure_ = failure - report.detail->out_of_memory.data();
    add_segment_maps(run, main_failure_, history_);
  }

  Json write() {
    Json data = {{"kind", "report"},
                 {"title", command_line(report_.command)},
                 {"verdict", verdict_of(report_)},
                 {"answer", answer_json(run_, report_)},
                 {"banners", banners_of(report_)},
                 {"findings", findings_of(report_)},
                 {"duration", history_.duration},
                 {"coarseUntil", history_.coarse_until},
                 {"mainFailure", encode_json(main_failure_)},
                 {"tables", tables_of(report_, ranks_.hidden)},
                 {"ranks", ranks_.groups}};
    // The moments that have a name come first, since their sites matter most.
    Json devices = Json::array();
    for (size_t index = 0; index < report_.devices.size(); ++index) {
      if (!ranks_.hidden.contains(index)) devices.push_back(device(index));
    }
    add_other(devices, "managed", format::kManaged, report_.managed);
    add_other(devices, "pinned", format::kPinned, report_.pinned);
    add_other(devices, "imported", format::kImported, report_.imported);
    data["failures"] = failures();
    for (Json& device : devices) {
      for (Json& level : device["levels"]) add_history(level);
    }
    data["devices"] = std::move(devices);
    data["maps"] = maps();
    data["spans"] = spans();
    data["processes"] = Json::array();
    for (const report::Process& process : report_.processes)
      data["processes"].push_back(render::process_label(report_, process));
    sites_.write(data);
    return data;
  }

 private:
  Json level(size_t index, const std::string& name, const report::Level& figures) const {
    return {{"index", index},
            {"name", name},
            {"peak", figures.peak},
            {"peakAtLeast", figures.peak_bounds ? Json(figures.peak_bounds->front()) : Json()}};
  }

  void add_holders(Json& level, const Sites& at_peak, const std::optional<Sites>& at_exit,
                   const char* exit_name) {
    level["atPeak"] = sites_.holders(at_peak);
    if (!at_exit) return;
    level["atExit"] = sites_.holders(*at_exit);
    level["exitName"] = exit_name;
  }

  Json device(size_t index) {
    const report::Device& device = report_.devices[index];
    const std::optional<report::DeviceDetail>& detail = device.detail;
    Json levels = Json::array();
    if (detail && detail->in_use) {
      const report::InUse& pool = *detail->in_use;
      Json& in_use = levels.emplace_back(level(run_.map.in_use_index(index), "in use", pool));
      in_use["outsidePeak"] = pool.share ? pool.share->outside_peak : 0;
      add_holders(in_use, pool.at_peak, pool.at_exit,
                  detail->leaks ? "never given back to the pool" : "last seen in use");
    }
    Json& driver = levels.emplace_back(level(index, levels.empty() ? "held" : "reserved", device));
    if (detail) {
      add_holders(driver, detail->at_peak, detail->leaks ? detail->leaks : detail->at_end,
                  detail->leaks ? "never freed" : "last seen held");
    }
    return {{"label", render::device_label(device.device, device.host)},
            {"name", device.name.value_or("")},
            {"capacity", encode_json(device.capacity)},
            {"limited", detail && detail->unlimited_capacity},
            {"calls", render::calls(device)},
            {"kvCache", render::kv_cache_words(device)},
            {"leader", history_.leaders[index]},
            {"levels", std::move(levels)}};
  }

  void add_other(Json& devices, const std::string& name, format::Account account,
                 const report::Level& figures) {
    const size_t index = run_.map.index(account);
    if (figures.peak == 0 &&
        std::ranges::count(history_.failures, index, &history::History::Failure::index) == 0)
      return;
    Json held = level(index, "held", figures);
    if (report_.detail) {
      for (const report::OtherMemory& other : report_.detail->other_memory) {
        if (other.memory == name) add_holders(held, other.at_peak, other.leaks, "never freed");
      }
    }
    devices.push_back(
        {{"label", name + " memory"}, {"isOther", true}, {"levels", Json::array({held})}});
  }

  void add_history(Json& level) {
    const size_t index = level["index"];
    level["track"] = track_json(history_.tracks[index], true);
    Json& slots = level["slots"] = Json::array();
    bool has_layers = false;
    for (const history::Slot& slot : history_.slots[index].slots()) {
      slots.push_back({sites_.add(run_.sites, slot.group, slot.layer), slot.process,
                       category_name(slot.category)});
      has_layers |= !slot.layer.empty();
    }
    // Only the track knows the layers. Its highest moment is the peak, unless events were dropped.
    if (has_layers && history_.coarse_until == 0) level.erase("atPeak");
  }

  // Each has its moment in the timeline, or else the holders that the report knows.
  Json failures() {
    Json all = Json::array();
    if (!report_.detail) return all;
    for (const report::OutOfMemory& entry : report_.detail->out_of_memory) {
      const history::History::Failure& failure = history_.failures.at(all.size());
      Json moments = Json::array();
      for (const auto& [index, number] : failure.moments)
        moments.push_back(
            {{"index", index}, {"moment", history_.tracks[index].position_of(number)}});
      if (moments.empty()) {
        moments.push_back({{"index", failure.index}, {"holders", sites_.holders(entry.holders)}});
        if (const std::optional<Sites>& blocks = entry.in_use_holders) {
          moments.push_back({{"index", run_.map.in_use_index(failure.index)},
                             {"holders", sites_.holders(*blocks)}});
        }
      }
      all.push_back({{"time", failure.time},
                     {"index", failure.index},
                     {"text", render::request_text(report_, entry)},
                     {"requested", human_size(entry.requested)},
                     {"recovered", entry.recovered},
                     {"isOfBlocks", is_told_by_blocks(entry)},
                     {"site", sites_.add({0, 1, entry.library, entry.scope, entry.stack})},
                     {"moments", std::move(moments)}});
    }
    return all;
  }

  Json maps() {
    Json all = Json::array();
    for (const history::SegmentMap& map : history_.maps) {
      Json segments = Json::array();
      for (const history::SegmentMap::Segment& segment : map.segments) {
        Json pieces = Json::array();
        for (const auto& [offset, length, held, group] : segment.pieces)
          pieces.push_back({offset, length, held.bytes, held.count, sites_.add(run_.sites, group)});
        segments.push_back({segment.size, segment.used, std::move(pieces)});
      }
      all.push_back({{"index", map.device},
                     {"process", map.process},
                     {"failure", encode_json(map.failure)},
                     {"reserved", map.reserved},
                     {"inUse", map.in_use},
                     {"largestFree", map.largest_free},
                     {"segments", std::move(segments)},
                     {"more", map.left_out}});
    }
    return all;
  }

  // By process. A span is its start, its length, its scope, its calls and the first one's number.
  Json spans() const {
    Json all = Json::object();
    for (const auto& [process, spans] : history_.spans) {
      const format::ScopeId step = run_.growth.step_of(process).first;
      std::map<format::ScopeId, size_t> numbers{{format::ScopeId::none, 0}};
      Json names = {"several scopes"};
      Json rows = Json::array();
      for (const std::vector<history::Spans::Span>& row : spans.rows()) {
        std::vector<uint64_t> flat;
        for (const history::Spans::Span& span : row) {
          const auto [entry, is_new] = numbers.try_emplace(span.scope, names.size());
          if (is_new)
            names.push_back(
                render::shortened(run_.process(process).scopes[index_of(span.scope)].name, 100));
          const bool is_step = span.scope == step && step != format::ScopeId::none;
          flat.insert(flat.end(), {span.start, span.end - span.start, entry->second, span.calls,
                                   is_step ? span.number : 0});
        }
        if (!flat.empty()) rows.push_back(flat);
      }
      all[std::to_string(process)] = {{"names", std::move(names)}, {"rows", std::move(rows)}};
    }
    return all;
  }

  const replay::Run& run_;
  const report::Report& report_;
  RankView ranks_;
  history::History history_;
  std::optional<size_t> main_failure_;
  SiteList sites_;
};

}  // namespace

std::string report_page(const replay::Run& run, const report::Report& report) {
  return page_with(ReportData(run, report).write());
}

}  // namespace gpumem::page

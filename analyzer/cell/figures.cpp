#include "analyzer/cell/figures.h"

#include "analyzer/base/strings.h"
#include "analyzer/document/json.h"
#include "analyzer/render/failure_text.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/text.h"

namespace gpumem::cell {
namespace {

Json frame_json(const report::Frame& frame) {
  return {{"function", report::function_name(frame)},
          {"file", encode_json(frame.file)},
          {"line", encode_json(frame.line)}};
}

// Sites with the same innermost and outermost line of the user's become one. The page has the rest.
Json lines_json(const report::Sites& sites) {
  report::Sites lines;
  std::map<report::Stack, size_t> numbers;
  for (const report::Site& site : sites) {
    report::Stack frames = report::telling_frames(site.stack);
    if (frames.size() > 1 && report::has_own_frames(frames)) {
      frames = {frames.front(), frames.back()};
    } else {
      frames.keep_innermost(1);
    }
    const auto [entry, is_new] = numbers.try_emplace(frames, lines.size());
    if (is_new) lines.push_back({0, 0, {}, {}, frames});
    report::Site& line = lines[entry->second];
    line.bytes += site.bytes;
    line.count = line.count && site.count ? std::optional(*line.count + *site.count) : std::nullopt;
  }
  std::ranges::stable_sort(lines, std::greater(), &report::Site::bytes);
  Json all = Json::array();
  for (const report::Site& line : lines) {
    Json frames = Json::array();
    for (const report::Frame& frame : line.stack) frames.push_back(frame_json(frame));
    all.push_back({{"bytes", line.bytes}, {"count", encode_json(line.count)}, {"frames", frames}});
  }
  return all;
}

class Levels {
 public:
  Levels(const replay::Run& run, const std::vector<Ends>& ends) : run_(run), ends_(ends) {}

  void add(const std::string& memory, const char* figure, size_t index, const report::Level& level,
           const report::Sites& at_peak) {
    if (level.peak == 0) return;
    const Sums sums = sums_of(index, [](const capture::SiteRecord&) { return true; });
    const uint64_t least = level.peak_bounds ? level.peak_bounds->front() : level.peak;
    Json& json = add(memory, figure, sums, least, least == level.peak);
    json["at_peak"] = lines_json(at_peak);
    const bool knows_left = sums.is_whole && !run_.has_pool_totals(run_.parts(index));
    json["left"] = knows_left ? lines_json(run_.sites.sites(sums.left)) : Json();
  }

  // What the pool has from the driver. Its peak is not known once events were dropped.
  void add_segments(const std::string& memory, size_t index, const report::InUse& pool) {
    const Sums sums = sums_of(index, [](const capture::SiteRecord& site) {
      return site.role == format::Role::pool_segment;
    });
    add(memory, "reserved", sums,
        pool.share ? pool.share->reserved_peak : std::max(sums.start, sums.end),
        pool.share.has_value());
  }

  const Json& json() const { return json_; }

 private:
  struct Sums {
    uint64_t start = 0;
    uint64_t end = 0;
    bool is_whole = true;
    replay::Holdings left;
  };

  Sums sums_of(size_t index, bool (*counts)(const capture::SiteRecord&)) const {
    Sums sums;
    for (const replay::Part part : run_.parts(index)) {
      const capture::Summary& process = run_.process(part.process);
      const Ends& own = ends_[part.process];
      sums.is_whole &= !own.lacks_start;
      for (uint32_t number = 0; number < process.sites.size(); ++number) {
        const capture::SiteRecord& site = process.sites[number];
        if (site.account != part.account || !counts(site)) continue;
        sums.start += own.at_start[number];
        if (!process.running) continue;
        sums.end += run_.totals(part.process).sites()[number].held.now().bytes;
        if (site.role != format::Role::pool_segment && !own.left[number].empty())
          sums.left[run_.sites.group(part.process, format::SiteId{number + 1})] += own.left[number];
      }
    }
    return sums;
  }

  Json& add(const std::string& memory, const char* figure, const Sums& sums, uint64_t peak,
            bool is_exact) {
    json_.push_back({{"memory", memory},
                     {"figure", figure},
                     {"start", sums.is_whole ? Json(sums.start) : Json()},
                     {"peak", sums.is_whole && is_exact ? Json(peak) : Json()},
                     {"peak_at_least", peak},
                     {"end", sums.end}});
    return json_.back();
  }

  const replay::Run& run_;
  const std::vector<Ends>& ends_;
  Json json_ = Json::array();
};

Json levels_json(const replay::Run& run, const report::Report& report,
                 const std::vector<Ends>& ends) {
  Levels levels(run, ends);
  for (size_t index = 0; index < report.devices.size(); ++index) {
    const report::Device& device = report.devices[index];
    if (!device.detail) continue;
    if (const std::optional<report::InUse>& pool = device.detail->in_use; pool && device.peak > 0) {
      levels.add(device.device, "in use", run.map.in_use_index(index), *pool, pool->at_peak);
      levels.add_segments(device.device, index, *pool);
    }
    levels.add(device.device, "total", index, device, device.detail->at_peak);
  }
  if (!report.detail) return levels.json();
  for (const report::OtherMemory& other : report.detail->other_memory) {
    const bool is_managed = other.memory == "managed";
    levels.add(other.memory, "total",
               run.map.index(is_managed ? format::kManaged : format::kPinned),
               is_managed ? report.managed : report.pinned, other.at_peak);
  }
  return levels.json();
}

std::vector<std::string> warnings_of(const report::Report& report, const std::vector<Ends>& ends) {
  std::vector<std::string> warnings;
  warnings.reserve(report.reasons.size());
  for (const std::string& reason : report.reasons) warnings.push_back("UNRELIABLE: " + reason);
  if (std::ranges::any_of(ends, &Ends::lacks_start)) {
    warnings.emplace_back(
        "The cell's first events were dropped, so this is only its last part. To keep them, give "
        "`gpumem kernel` a larger --max-capture.");
  }
  for (const report::Finding& finding : report.findings) {
    if (finding.kind == FindingKind::pool_unseen) warnings.push_back(finding.message);
  }
  if (const report::OutOfMemory* failure = render::main_failure(report)) {
    warnings.push_back(render::request_text(report, *failure) + ".");
    if (const std::string cause = render::cause_text(report, *failure); !cause.empty())
      warnings.push_back(cause);
  }
  return warnings;
}

}  // namespace

void narrow_to_cell(report::Report& report) {
  report.command.clear();
  report.advised.reset();
  // For a whole program that is suspect, and for a kernel's first cells it is usual.
  std::erase_if(report.reasons,
                [](const std::string& why) { return why.starts_with("no CUDA use was seen"); });
  report.unreliable = !report.reasons.empty();
  report.kernels.clear();
  for (report::Device& device : report.devices) device.launches.reset();
  for (report::Process& process : report.processes) {
    for (report::Device& device : process.devices) device.launches.reset();
  }
  std::erase_if(report.findings, [](const report::Finding& finding) {
    return finding.kind == FindingKind::still_running;
  });
  if (report.detail)
    std::erase_if(report.detail->scopes, [](const report::Scope& one) { return one.calls == 0; });
}

Json figures_of(const replay::Run& run, const report::Report& report,
                const std::vector<Ends>& ends) {
  const std::optional<report::Simulated>& simulated = report.simulated;
  return {{"simulated", simulated ? Json(simulated->gpu) : Json()},
          {"caveats", simulated ? Json(simulated->caveats) : Json::array()},
          {"unreliable", report.unreliable},
          {"warnings", warnings_of(report, ends)},
          {"levels", levels_json(run, report, ends)}};
}

}  // namespace gpumem::cell

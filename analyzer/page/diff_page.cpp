#include "analyzer/base/strings.h"
#include "analyzer/history/history.h"
#include "analyzer/page/document.h"
#include "analyzer/page/page.h"
#include "analyzer/page/site_list.h"
#include "analyzer/page/tables.h"
#include "analyzer/render/site_text.h"

namespace gpumem::page {
namespace {

using compare::DeviceDiff;
using compare::Pair;

constexpr size_t kMostChangedSites = 2000;

class Timelines {
 public:
  explicit Timelines(const replay::Run* run) : run_(run) {
    if (run != nullptr) history_ = history::read_history(*run, 2);
  }

  uint64_t duration() const { return history_.duration; }

  bool is_coarse() const { return history_.coarse_until > 0; }

  // Null if the run has none.
  Json of(const std::string& name, const std::optional<std::string>& host, bool in_use) const {
    if (run_ == nullptr) return nullptr;
    const replay::DeviceMap& map = run_->map;
    std::optional<size_t> index;
    if (name == "managed") index = map.index(format::kManaged);
    if (name == "pinned") index = map.index(format::kPinned);
    if (name == "imported") index = map.index(format::kImported);
    for (size_t number = 0; number < map.devices().size(); ++number) {
      const replay::RunDevice& device = map.devices()[number];
      if (device.name() == name && run_->capture.host_label(device.host) == host)
        index = in_use ? map.in_use_index(number) : number;
    }
    return index ? track_json(history_.tracks[*index], false) : Json();
  }

 private:
  const replay::Run* run_;
  history::History history_;
};

// [site, before, after] for each; null if the sites are not known.
Json changed_sites(const std::optional<compare::Changes>& changes, SiteList& sites) {
  if (!changes) return nullptr;
  Json list = Json::array();
  uint64_t before = 0;
  uint64_t after = 0;
  for (const compare::Change& change : *changes) {
    before += change.before;
    after += change.after;
  }
  for (const compare::Change& change : compare::largest(*changes, kMostChangedSites)) {
    const auto library = change.stack.empty() ? std::nullopt : change.stack.begin()->library;
    list.push_back(
        {sites.add({0, 1, library, change.scope, change.stack}), change.before, change.after});
    before -= change.before;
    after -= change.after;
  }
  if (list.size() < changes->size()) list.push_back({sites.add_smaller_sites(), before, after});
  return list;
}

uint64_t distance(const Pair& pair) {
  if (!pair.before || !pair.after) return 0;
  return static_cast<uint64_t>(std::max(*pair.before, *pair.after)) -
         std::min(*pair.before, *pair.after);
}

// Of the largest change in a peak. What is in use says more than the pool's size.
Json diff_verdict(const compare::Diff& diff) {
  std::string sentence = diff.devices.empty() ? "No use of GPU memory was seen in either run."
                                              : "No peak has changed.";
  std::vector<std::string> lines;
  uint64_t largest = 0;
  size_t chosen = 0;
  bool is_of_blocks = !diff.devices.empty() && diff.devices[0].in_use_at_peak;
  for (const DeviceDiff& device : diff.devices) {
    const bool in_use = distance(device.in_use_peak) > 0;
    const Pair& peak = in_use ? device.in_use_peak : device.peak;
    if (distance(peak) <= largest) continue;
    largest = distance(peak);
    chosen = &device - diff.devices.data();
    is_of_blocks = in_use;
    const bool rose = peak.after > peak.before;
    sentence =
        fmt::format("The {}peak of {} {} by {}, {}.", in_use ? "in-use " : "",
                    render::device_label(device.device, device.host), rose ? "rose" : "fell",
                    human_size(largest), from_to(peak.before.value_or(0), peak.after.value_or(0)));
    lines.clear();
    if (const auto& sites = in_use ? device.in_use_at_peak : device.at_peak;
        sites && !sites->empty())
      lines.push_back((rose ? sites->front() : sites->back()).sentence() + ".");
  }
  return {{"sentence", sentence},
          {"lines", lines},
          {"failed", false},
          {"device", chosen},
          {"isOfBlocks", is_of_blocks},
          {"outcome", fmt::format("Old: {}", command_line(diff.before.command))},
          {"secondOutcome", fmt::format("New: {}", command_line(diff.after.command))}};
}

Json diff_banners(const compare::Diff& diff) {
  Json banners = Json::array();
  if (!diff.warnings.empty()) {
    const bool unreliable = diff.before.unreliable || diff.after.unreliable;
    banners.push_back(banner("unreliable",
                             unreliable ? "UNRELIABLE: these figures may be wrong."
                                        : "WARNING: the runs may not compare.",
                             diff.warnings));
  }
  if (diff.before.simulated || diff.after.simulated) {
    const auto place = [](const compare::Side& side) {
      return side.simulated ? "a simulated " + *side.simulated : "a GPU";
    };
    banners.push_back(banner("simulated",
                             fmt::format("SIMULATED: the old run was on {}, and the new one on {}.",
                                         place(diff.before), place(diff.after)),
                             {}));
  }
  return banners;
}

}  // namespace

std::string diff_page(const compare::Diff& diff, const replay::Run* before,
                      const replay::Run* after) {
  const Timelines old_run(before);
  const Timelines new_run(after);
  SiteList sites;
  Json devices = Json::array();
  for (const DeviceDiff& device : diff.devices) {
    Json levels = Json::array();
    const auto add = [&](const char* name, const Pair& peak, const auto& changes, bool in_use) {
      levels.push_back(
          {{"name", name},
           {"peaks", {encode_json(peak.before), encode_json(peak.after)}},
           {"atPeak", changed_sites(changes, sites)},
           {"tracks", Json::array({old_run.of(device.device, device.host_before, in_use),
                                   new_run.of(device.device, device.host, in_use)})}});
    };
    if (device.in_use_peak.before || device.in_use_peak.after)
      add("in use", device.in_use_peak, device.in_use_at_peak, true);
    add(levels.empty() ? "held" : "reserved", device.peak, device.at_peak, false);
    levels.back()["leaks"] = changed_sites(device.leaks, sites);
    devices.push_back({{"label", render::device_label(device.device, device.host)},
                       {"levels", std::move(levels)}});
  }
  Json data = {{"kind", "diff"},
               {"title", "what changed"},
               {"verdict", diff_verdict(diff)},
               {"banners", diff_banners(diff)},
               {"findings", Json::array()},
               {"durations", {old_run.duration(), new_run.duration()}},
               {"devices", std::move(devices)},
               {"tables", tables_of(diff)}};
  if (before == nullptr || after == nullptr)
    data["findings"].push_back("A saved report has no timeline; give its capture folder for that.");
  for (const auto& [name, timelines] : {std::pair("old", &old_run), std::pair("new", &new_run)}) {
    if (!timelines->is_coarse()) continue;
    data["findings"].push_back(fmt::format(
        "The {} run's first events were dropped to keep within --max-capture; there its timeline "
        "has each stretch's highest level.",
        name));
  }
  sites.write(data);
  return page_with(std::move(data));
}

}  // namespace gpumem::page

#include "analyzer/page/answer.h"

#include "analyzer/advice/advice.h"
#include "analyzer/render/answer.h"

namespace gpumem::page {
namespace {

// As a track of levels, and the number of the level that it is drawn over.
Json curve_json(const replay::Run& run, const advice::Curve& curve, size_t level) {
  if (curve.empty()) return {};
  std::vector<uint64_t> times;
  std::vector<uint64_t> levels;
  uint64_t last = run.replay.start_time();
  for (const auto& [time, bytes] : curve) {
    times.push_back(std::max(time, last) - last);
    last += times.back();
    levels.push_back(bytes);
  }
  return {{"level", level}, {"times", times}, {"levels", levels}};
}

}  // namespace

Json answer_json(const replay::Run& run, const report::Report& report) {
  const render::Answer answer = render::answer_of(report);
  if (answer.device == nullptr) return {};
  const size_t device = answer.device - report.devices.data();
  const bool has_pool = answer.device->detail && answer.device->detail->in_use;
  const advice::Curves curves = advice::curves_of(run, report, device);
  const auto level_of = [&](bool is_in_use) {
    return is_in_use ? run.map.in_use_index(device) : device;
  };
  Json items = Json::array();
  for (const auto& [item, sentence] : answer.items) {
    Json curve;
    for (size_t index = 0; report.advice && index < curves.by_item.size(); ++index) {
      if (&(*report.advice)[index] == item)
        curve = curve_json(run, curves.by_item[index], level_of(item->figure == "in_use"));
    }
    items.push_back({{"saves", item->saves}, {"text", sentence}, {"curve", std::move(curve)}});
  }
  return {{"verdict", answer.verdict},
          {"fits", answer.fits},
          {"items", std::move(items)},
          {"plan", answer.plan},
          {"planCurve", curve_json(run, curves.of_plan, level_of(has_pool))},
          {"holders", answer.holders},
          {"nextStep", answer.next_step},
          {"command", answer.command}};
}

}  // namespace gpumem::page

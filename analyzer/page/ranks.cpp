#include "analyzer/page/ranks.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/render/answer.h"
#include "analyzer/render/failure_text.h"
#include "analyzer/render/rank_outlier.h"
#include "analyzer/render/rank_text.h"

namespace gpumem::page {
namespace {

constexpr size_t kGroupsCharted = 3;

Json grid_of(const render::Table& table) {
  if (!table.has_body()) return {};
  return {{"alignments", table.alignments()}, {"rows", table.rows()}};
}

}  // namespace

RankView rank_view(const report::Report& report) {
  if (!render::has_many_ranks(report)) return {};
  const render::RankGroups ranks = render::group_ranks(report);
  // The answer is about the card that ran out of memory, or else the fullest.
  std::vector<const report::Device*> charted{ranks.typical().device,
                                             render::answer_of(report).device};
  for (size_t group = 0; group < std::min(kGroupsCharted, ranks.groups.size()); ++group) {
    if (group != ranks.usual) charted.push_back(ranks.groups[group][0].device);
  }
  const report::OutOfMemory* failure = render::main_failure(report);
  RankView view;
  for (size_t index = 0; index < report.devices.size(); ++index) {
    const report::Device& card = report.devices[index];
    const auto is_card = [&](const auto* one) {
      return one != nullptr && one->device == card.device && one->host == card.host;
    };
    if (!is_card(failure) && std::ranges::none_of(charted, is_card)) view.hidden.insert(index);
  }
  const render::Explanation lead = render::explain_ranks(report, ranks);
  view.groups = {
      {"sentence", lead.sentence},
      {"sites", grid_of(lead.sites)},
      {"title", render::groups_title(report, ranks)},
      {"groups", grid_of(render::group_table(ranks))},
      {"note", fmt::format("The charts and the tables by device show {} of {}. For another, add "
                           "`--rank` to `gpumem report`.",
                           grouped(report.devices.size() - view.hidden.size()),
                           counted(report.devices.size(), "card", "cards"))}};
  return view;
}

}  // namespace gpumem::page

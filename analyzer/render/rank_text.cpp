#include "analyzer/render/rank_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "analyzer/base/strings.h"
#include "analyzer/render/answer.h"
#include "analyzer/render/markup.h"
#include "analyzer/render/rank_outlier.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/text.h"

namespace gpumem::render {
namespace {

constexpr size_t kGroupsShown = 5;
constexpr size_t kRunsOfRanksShown = 4;
constexpr size_t kFewSentences = 2;

std::string count_of(const RankGroups& ranks) {
  return counted(ranks.ranks, "rank", ranks.typical().process->rank ? "ranks" : "processes");
}

// "0-516, 518-1023", or "0, 8, 16, 24, ..."
std::string members_text(const RankGroup& group) {
  std::set<uint64_t> numbers;
  std::vector<std::string> parts;
  for (const Rank& rank : group) {
    if (const std::optional<uint64_t> number = rank.process->rank) numbers.insert(*number);
  }
  for (auto next = numbers.begin(); next != numbers.end();) {
    const uint64_t first = *next;
    uint64_t last = first;
    for (++next; next != numbers.end() && *next == last + 1; ++next) ++last;
    parts.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  for (const Rank& rank : group) {
    if (!rank.process->rank) parts.push_back(fmt::format("pid {}", rank.process->pid));
  }
  if (parts.size() > kRunsOfRanksShown) {
    parts.resize(kRunsOfRanksShown);
    parts.emplace_back("...");
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string span_text(const RankGroup& group, uint64_t (*figure)(const Rank&)) {
  const auto [low, high] = std::ranges::minmax_element(group, {}, figure);
  const std::string least = human_size(figure(*low));
  const std::string most = human_size(figure(*high));
  return least == most ? most : least + " to " + most;
}

std::string note_on(const RankGroup& group, const Rank& typical) {
  switch (group[0].fate) {
    case Fate::out_of_memory: return "  OUT OF MEMORY";
    case Fate::failed: return "  FAILED";
    case Fate::grows: return "  GROWS";
    case Fate::sound: break;
  }
  const std::optional<std::string>& card = group[0].device->name;
  return card != typical.device->name ? "  on " + card.value_or("an unnamed card") : "";
}

// Ranks may share a card, which then holds more than any of them.
std::vector<std::string> shared_card_lines(const report::Report& report, const RankGroups& ranks) {
  if (report.devices.empty()) return {};
  uint64_t highest = 0;
  for (const RankGroup& group : ranks.groups) highest = std::max(highest, group[0].device->peak);
  const report::Device& card = *std::ranges::max_element(report.devices, {}, &report::Device::peak);
  if (card.peak <= highest) return {};
  return {fmt::format("Several share a card, and the fullest is {}: {}, or {}.",
                      device_label(card.device, card.host), peak_text(card), share_of_card(card))};
}

// One of each kind, since most come once for each rank.
std::vector<std::string> finding_lines(const report::Report& report) {
  std::map<StoredName<FindingKind>, size_t> counts;
  std::vector<const report::Finding*> firsts;
  for (const report::Finding& finding : report.findings) {
    if (counts[finding.kind]++ == 0) firsts.push_back(&finding);
  }
  std::vector<std::string> lines;
  for (const report::Finding* finding : firsts) {
    const size_t others = counts[finding->kind] - 1;
    lines.push_back(finding->message +
                    (others > 0 ? fmt::format(" (and {} more like it)", grouped(others)) : ""));
  }
  return first_few(lines);
}

std::string closing_sentence(const report::Report& report, const RankGroups& ranks) {
  const Rank& rank = ranks.groups[0][0];
  const size_t caveats = report.simulated ? report.simulated->caveats.size() : 0;
  const std::string more =
      rank.process->rank ? fmt::format("`gpumem report CAPTURE --rank {}` shows one rank in full",
                                       *rank.process->rank)
                         : "`gpumem report CAPTURE --format json` has each process in full";
  return more + (caveats > 0 ? fmt::format(", with the simulator's {}.",
                                           counted(caveats, "caveat", "caveats"))
                             : ".");
}

}  // namespace

Table group_table(const RankGroups& ranks) {
  const bool has_pool = std::ranges::any_of(
      ranks.groups, [](const RankGroup& group) { return group[0].pool() != nullptr; });
  Table table("rrrll");
  table.add({"count", "peak", has_pool ? "in use" : "", "highest of its card", "ranks"});
  const auto add = [&](const RankGroup& group, const std::string& note) {
    table.add({grouped(group.size()),
               span_text(group, [](const Rank& rank) { return rank.device->peak; }),
               has_pool ? span_text(group, [](const Rank& rank) { return rank.in_use(); }) : "",
               share_of_card(*group[0].device), members_text(group) + note});
  };
  const size_t leading = ranks.groups.size() <= kGroupsShown + 1
                             ? SIZE_MAX
                             : kGroupsShown - (ranks.usual >= kGroupsShown ? 1 : 0);
  RankGroup rest;
  size_t merged = 0;
  for (size_t index = 0; index < ranks.groups.size(); ++index) {
    const RankGroup& group = ranks.groups[index];
    if (index < leading || index == ranks.usual) {
      add(group, note_on(group, ranks.typical()));
    } else {
      rest.insert(rest.end(), group.begin(), group.end());
      ++merged;
    }
  }
  if (merged > 0) add(rest, fmt::format("  in {} more groups", grouped(merged)));
  return table;
}

std::string groups_title(const report::Report& report, const RankGroups& ranks) {
  std::set<std::string> hosts;
  for (const report::Process& process : report.processes) hosts.insert(process.host);
  return fmt::format("{} on {} and {}{}", count_of(ranks), counted(hosts.size(), "host", "hosts"),
                     counted(report.devices.size(), "card", "cards"),
                     ranks.outlier() != nullptr ? ", grouped where alike within 1%" : "");
}

std::vector<std::string> first_few(const std::vector<std::string>& sentences) {
  if (sentences.size() <= kFewSentences + 1) return sentences;
  std::vector<std::string> few(sentences.begin(), sentences.begin() + kFewSentences);
  few.push_back(fmt::format("and {} more", grouped(sentences.size() - few.size())));
  return few;
}

std::string ranks_text(const report::Report& report) {
  const RankGroups ranks = group_ranks(report);
  const Explanation lead = explain_ranks(report, ranks);
  std::string out =
      "\n" + paragraph("", lead.sentence) + (lead.sites.has_body() ? lead.sites.text() : "");
  out += "\n" + groups_title(report, ranks) + "\n" + group_table(ranks).text();
  for (const std::string& line : shared_card_lines(report, ranks)) out += paragraph("  ", line);
  out += "\n";
  if (const Answer answer = answer_of(report); answer.device != nullptr)
    out += paragraph("", answer.verdict);
  for (const std::string& line : finding_lines(report)) out += paragraph("- ", line);
  return out + paragraph("", closing_sentence(report, ranks));
}

std::string ranks_markdown(const report::Report& report) {
  const RankGroups ranks = group_ranks(report);
  const Explanation lead = explain_ranks(report, ranks);
  std::vector<std::string> notes = shared_card_lines(report, ranks);
  std::ranges::move(finding_lines(report), std::back_inserter(notes));
  if (report.simulated)
    std::ranges::move(first_few(report.simulated->caveats), std::back_inserter(notes));
  return fmt::format("\n{}\n{}\n### {}\n{}{}", markdown_text(lead.sentence), lead.sites.markdown(),
                     groups_title(report, ranks), group_table(ranks).markdown(),
                     markdown_list(notes));
}

std::vector<std::string> rank_lines(const report::Report& report) {
  const RankGroups ranks = group_ranks(report);
  const Explanation lead = explain_ranks(report, ranks);
  std::vector<std::string> lines{lead.sentence};
  const std::string tables =
      (lead.sites.has_body() ? lead.sites.text() : "") + groups_title(report, ranks) +
      (report.simulated ? " (simulated)\n" : "\n") + group_table(ranks).text();
  std::ranges::move(split(tables.substr(0, tables.size() - 1), '\n'), std::back_inserter(lines));
  std::ranges::move(shared_card_lines(report, ranks), std::back_inserter(lines));
  std::ranges::move(finding_lines(report), std::back_inserter(lines));
  if (report.simulated) {
    for (const std::string& caveat : first_few(report.simulated->caveats))
      lines.push_back("Caveat: " + caveat);
  }
  return lines;
}

}  // namespace gpumem::render

#include "analyzer/render/rank_outlier.h"

#include <fmt/format.h>

#include <map>
#include <ranges>

#include "analyzer/base/strings.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/text.h"

namespace gpumem::render {
namespace {

constexpr size_t kTellingSites = 3;
constexpr size_t kSiteWidth = 110;

// By a site's text, so that stacks which differ only within a framework are one.
using Held = std::map<std::string, uint64_t>;

std::string name_of(const Rank& rank) {
  return rank.process->rank ? fmt::format("rank {}", *rank.process->rank)
                            : fmt::format("process {}", rank.process->pid);
}

void add_sites(Held& held, const report::Sites& sites) {
  for (const report::Site& site : sites) held[one_line(site)] += site.bytes;
}

// Which tensor made a pool grow says little, so a pool is its blocks and its unused rest.
Held held_by(const Rank& rank, const report::Sites* in_use) {
  Held held;
  if (!rank.device->detail) return held;
  const report::InUse* pool = rank.pool();
  if (pool == nullptr || !pool->share) {
    add_sites(held, rank.device->detail->at_peak);
    return held;
  }
  const report::Sites& blocks = in_use != nullptr ? *in_use : pool->at_peak;
  add_sites(held, blocks);
  add_sites(held, pool->share->outside);
  const uint64_t reserved = pool->share->reserved_peak;
  held["(reserved by the pool, and not in use)"] = reserved - std::min(reserved, bytes_of(blocks));
  return held;
}

const report::OutOfMemory* last_failure(const report::Report& report, const Rank& rank) {
  const report::OutOfMemory* last = nullptr;
  if (!report.detail || rank.fate != Fate::out_of_memory) return last;
  for (const report::OutOfMemory& failure : report.detail->out_of_memory) {
    const bool is_its = rank.process->rank
                            ? failure.rank == rank.process->rank
                            : failure.pid == rank.process->pid && failure.host == rank.device->host;
    if (is_its && !failure.recovered) last = &failure;
  }
  return last;
}

// Those that differ most in the direction of the whole.
Table difference_table(const Rank& outlier, Held own, const Rank& typical) {
  Held usual = held_by(typical, nullptr);
  for (const auto& [site, bytes] : usual) own.try_emplace(site, 0);
  const bool is_lower = outlier.fate == typical.fate && outlier.device->peak < typical.device->peak;
  std::multimap<uint64_t, std::string, std::greater<>> by_change;
  for (const auto& [site, bytes] : own) {
    const auto [from, to] =
        is_lower ? std::pair(bytes, usual[site]) : std::pair(usual[site], bytes);
    if (to > from) by_change.emplace(to - from, site);
  }
  Table table("rrrl");
  table.add({name_of(outlier), name_of(typical), "change", "where they differ most"});
  for (const auto& [change, site] : by_change | std::views::take(kTellingSites)) {
    table.add({human_size(own[site]), human_size(usual[site]),
               (is_lower ? "-" : "+") + human_size(change), shortened(site, kSiteWidth)});
  }
  return table;
}

Table holder_table(const Rank& rank) {
  std::multimap<uint64_t, std::string, std::greater<>> by_size;
  for (const auto& [site, bytes] : held_by(rank, nullptr)) by_size.emplace(bytes, site);
  Table table("rl");
  table.add({name_of(rank), "its largest holders"});
  for (const auto& [bytes, site] : by_size | std::views::take(kTellingSites))
    table.add({human_size(bytes), shortened(site, kSiteWidth)});
  return table;
}

// Ends in a full stop, or is empty.
std::string fate_sentence(const report::Report& report, const Rank& rank) {
  if (const report::OutOfMemory* failure = last_failure(report, rank)) {
    return fmt::format(" It ran OUT OF MEMORY asking for {}{}.", human_size(failure->requested),
                       failure->stack.empty() ? "" : " in " + headline(failure->stack));
  }
  if (rank.fate == Fate::failed) return " It FAILED.";
  if (rank.fate != Fate::grows || !rank.device->detail) return "";
  const report::DeviceDetail& detail = *rank.device->detail;
  const bool knows_site = detail.growing && !detail.growing->empty();
  return fmt::format(" It GROWS by {} a step{}.", human_size(detail.growth_per_step.value_or(0)),
                     knows_site ? ", most of all at " + one_line(detail.growing->front()) : "");
}

std::string comparison(const Rank& outlier, const Rank& typical) {
  const uint64_t own = outlier.device->peak;
  const uint64_t usual = typical.device->peak;
  if (own == usual) return "the same as " + name_of(typical);
  return fmt::format("{} {} than {}", human_size(own > usual ? own - usual : usual - own),
                     own > usual ? "more" : "less", name_of(typical));
}

}  // namespace

Explanation explain_ranks(const report::Report& report, const RankGroups& ranks) {
  const Rank* outlier = ranks.outlier();
  if (outlier == nullptr) {
    const Rank& highest = ranks.groups[0][0];
    return {fmt::format("All {} are alike. The highest is {}, with a peak of {}.{}",
                        grouped(ranks.ranks), name_of(highest), human_size(highest.device->peak),
                        fate_sentence(report, highest)),
            holder_table(highest)};
  }
  const Rank& typical = ranks.typical();
  const report::OutOfMemory* failure = last_failure(report, *outlier);
  const report::Sites* at_failure =
      failure != nullptr && failure->in_use_holders ? &*failure->in_use_holders : nullptr;
  const size_t others = ranks.groups[0].size() - 1;
  std::string sentence =
      fmt::format("OUTLIER: {} ({}){} peaks at {}, {}, which is typical.{}", name_of(*outlier),
                  device_label(outlier->device->device, outlier->device->host),
                  others > 0 ? fmt::format(", like {},", counted(others, "other", "others")) : "",
                  human_size(outlier->device->peak), comparison(*outlier, typical),
                  fate_sentence(report, *outlier));
  if (outlier->device->name != typical.device->name)
    sentence += fmt::format(" Its card is another: {}.", outlier->device->name.value_or("unnamed"));
  return {sentence, difference_table(*outlier, held_by(*outlier, at_failure), typical)};
}

}  // namespace gpumem::render

#include "analyzer/render/pool_text.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/table.h"

namespace gpumem::render {
namespace {

constexpr size_t kRowsShown = 3;

std::string layout_text(const report::Fragmentation& pool) {
  return fmt::format("{} was in use of the {} that it held, and its largest free block was {}",
                     human_size(pool.in_use), human_size(pool.reserved),
                     human_size(pool.largest_free));
}

}  // namespace

std::string pool_name(const report::PoolSet& source) {
  std::vector<std::string> owners;
  for (const auto& pool : source.members) {
    const frameworks::Framework* framework = frameworks::find(pool);
    owners.push_back(framework != nullptr         ? fmt::format("{}'s", framework->title)
                     : source.members.size() == 1 ? "the"
                                                  : "the program's");
  }
  return listed(owners) + (owners.size() > 1 ? " pools" : " pool");
}

std::string pinned_table(const report::Fragmentation& pool) {
  Table table("rrrl");
  table.add({"segment", "free", "pinned by"});
  for (const report::PinnedSegment& segment :
       std::span(pool.pinned).first(std::min(pool.pinned.size(), kRowsShown))) {
    table.add(
        {human_size(segment.size), human_size(segment.free), human_size(bytes_of(segment.holders)),
         segment.holders.empty()
             ? ""
             : (segment.holders.size() > 1 ? "most from " : "") + one_line(segment.holders[0])});
  }
  return table.has_body() ? table.text(4) : "";
}

std::string share_section(const report::PoolSet& source, const report::PoolShare& share,
                          bool sees_outside) {
  const std::string outside =
      share.outside_peak > 0 ? "up to " + human_size(share.outside_peak) : "nothing";
  std::string text = fmt::format("The most that {} took from the driver was {}{}.",
                                 pool_name(source), human_size(share.reserved_peak),
                                 sees_outside ? ", and " + outside + " lay outside it" : "");
  if (share.fragmentation) text += " At its largest, " + layout_text(*share.fragmentation) + ".";
  std::string out = "\n" + paragraph("  ", text);
  // A tenth of slack is what any pool has.
  if (const auto& pool = share.fragmentation;
      pool && pool->reserved - pool->in_use > pool->reserved / 10)
    out += pinned_table(*pool);
  if (!share.outside.empty())
    out += "\n  Outside the pool\n" + sites_text(share.outside, share.outside_peak, kRowsShown);
  return out;
}

std::string verdict_sentence(const report::PoolFailure& failure) {
  const std::string request = human_size(failure.requested);
  if (failure.verdict == "fragmented")
    return fmt::format("FRAGMENTED: {} would have fitted, but not in one piece: {}.", request,
                       layout_text(failure));
  if (failure.verdict == "pool_limit") {
    return fmt::format(
        "OVER THE POOL'S LIMIT: the card is large enough for {} on top of the {} in use, but the "
        "framework's own limit on its pool is not.",
        request, human_size(failure.in_use));
  }
  if (failure.verdict == "too_large" && failure.device_free) {
    return fmt::format(
        "NO ROOM: the driver had {} free, with {} in use, and better packing could gain no more "
        "than {}. A snapshot does not show what else held the card.",
        human_size(*failure.device_free), human_size(failure.in_use),
        human_size(failure.reserved - failure.in_use));
  }
  if (failure.verdict == "too_large") {
    return fmt::format(
        "TOO LARGE FOR THE CARD: there is no room for {} on top of the {} in use, and {}.", request,
        human_size(failure.in_use),
        failure.reserved > failure.in_use ? "better packing could gain no more than " +
                                                human_size(failure.reserved - failure.in_use)
                                          : "the pool has nothing free");
  }
  return fmt::format(
      "TAKEN OUTSIDE THE POOL: the card has room for {} on top of the {} in use, but {}.", request,
      human_size(failure.in_use),
      failure.outside > 0 ? human_size(failure.outside) +
                                " was held outside this pool, beside what gpumem does not count"
                          : "the rest went to what gpumem does not count, such as other programs");
}

}  // namespace gpumem::render

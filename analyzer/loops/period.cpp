#include "analyzer/loops/period.h"

#include <algorithm>

#include "analyzer/loops/trend.h"

namespace gpumem::loops {
namespace {

constexpr uint64_t kMostSizesOfASite = 4096;
constexpr size_t kMostSizes = 1 << 18;

}  // namespace

// Its waits vary by less than a quarter.
bool Repetitions::Tally::is_regular() const {
  return squared_waits / static_cast<double>(count - 1) <= mean_wait() * mean_wait() * 17 / 16;
}

Repetitions::Size* Repetitions::size_of(format::SiteId id, uint64_t size, bool adds) {
  if (Size** known = by_size_.find(size_key(id, size))) return *known;
  SiteTally& site = by_site_[index_of(id)];
  if (!adds || site.sizes >= kMostSizesOfASite || sizes_.size() >= kMostSizes) return nullptr;
  Tally& tally = tallies_.emplace_back();
  Size& added = sizes_.emplace_back(Size{{}, &site.blocks, &tally});
  if (by_size_.set(size_key(id, size), &added) == nullptr) throw std::bad_alloc();
  tally.period.call = {id, size};
  site.period.call = {id};
  ++site.sizes;
  return &added;
}

void Repetitions::became_segment(format::SiteId site, uint64_t size) {
  if (site == format::SiteId::none) return;
  ++by_site_[index_of(site)].segments;
  if (const Size* known = size_of(site, size, false)) ++known->tally->segments;
}

// A site stands for itself only where its sizes do not repeat.
std::vector<Repetitions::Tally> Repetitions::repeated_calls() {
  std::vector<Tally> calls;
  std::vector<uint64_t> repeated(by_site_.size());
  for (const Size& size : sizes_) size.tally->most_held = size.blocks.most_held;
  for (SiteTally& site : by_site_) site.most_held = site.blocks.most_held;
  for (const Tally& size : tallies_) {
    if (size.count < kFewestSteps) continue;
    calls.push_back(size);
    repeated[index_of(size.period.call.site)] += size.count;
  }
  for (size_t index = 0; index < by_site_.size(); ++index) {
    const Tally& site = by_site_[index];
    if (site.count >= repeated[index] + kFewestSteps && 4 * repeated[index] < 3 * site.count)
      calls.push_back(site);
  }
  std::erase_if(calls, [](const Tally& call) { return call.count < call.segments + kFewestSteps; });
  std::ranges::sort(calls, {}, [](const Tally& call) {
    return std::tuple(~call.span(), call.began, call.period.call.size);
  });
  return calls;
}

// Where sites are not told apart, one call may run on from a loop into the next, and so seem to
// make them one. A regular or frequent call marks a loop of its own if most of the others beside it
// end with it. One that only fills a cache does not, since the calls beside it go on.
std::optional<Period> Repetitions::loop_within(const Tally& whole,
                                               const std::vector<Tally>& calls) {
  constexpr uint64_t kFewestOutside = 10;
  const auto part = std::ranges::find_if(calls, [&](const Tally& call) {
    return (call.is_regular() || call.mean_wait() <= 2) &&
           call.span() + kFewestOutside <= whole.span() &&
           call.period.lies_mostly_in(whole.period.first, whole.period.last);
  });
  if (part == calls.end()) return std::nullopt;
  const auto wait = static_cast<uint64_t>(part->mean_wait()) + 1;
  uint64_t confined = 0;
  for (const Tally& size : tallies_) {
    if (size.count > 1 && size.began + wait >= part->began && size.ended <= part->ended + wait)
      confined += size.count;
  }
  const uint64_t beside = part->span() + 1 - part->count;
  if (2 * beside < part->count || 2 * confined < 2 * part->count + beside) return std::nullopt;
  return part->period;
}

// The call that spans the most is in the outermost loop. Of those that span as much, the rarest
// that is regular comes once a step.
Repetitions::Periods Repetitions::periods() {
  std::vector<Tally> calls = repeated_calls();
  std::vector<Period> periods;
  while (!calls.empty() && periods.size() < 2 * kMostLoops) {
    const Tally widest = calls[0];
    const auto merit = [&](const Tally& call) {
      const uint64_t shared =
          std::min(call.ended, widest.ended) - std::max(call.began, widest.began);
      const bool spans_it = call.began < widest.ended && call.ended > widest.began &&
                            static_cast<double>(widest.span() - shared) <= 2 * call.mean_wait();
      return std::tuple(spans_it, call.is_regular(), call.is_regular() ? ~call.count : call.count);
    };
    const Tally best = std::ranges::max(calls, {}, merit);
    periods.push_back(best.period);
    if (const std::optional<Period> part = loop_within(best, calls)) {
      // What is left on either side of it is another loop.
      periods.back().last = part->first - 1;
      periods.push_back(*part);
      periods.push_back({best.period.call, part->last + 1, best.period.last});
      std::erase_if(periods, [](const Period& period) { return period.first > period.last; });
    }
    std::erase_if(calls, [&](const Tally& call) {
      return call.period.lies_mostly_in(widest.period.first, widest.period.last) ||
             (periods.size() >= kMostLoops && call.most_held < kFewestSteps);
    });
  }
  Periods all{std::move(periods), {}};
  for (const Tally& call : calls) all.past_the_limit.push_back(call.period.call.site);
  return all;
}

std::vector<Call> Repetitions::kept_sizes() {
  std::vector<Call> calls;
  by_size_.for_each([&](uint64_t, const Size* size) {
    const Call& call = size->tally->period.call;
    if (size->blocks.most_held >= kFewestJudged && by_site_[index_of(call.site)].sizes > 1)
      calls.push_back(call);
  });
  return calls;
}

}  // namespace gpumem::loops

#include "analyzer/history/track.h"

#include <algorithm>

namespace gpumem::history {

uint64_t Track::pin(uint64_t time) {
  settle(time);
  open_.moments.back().is_pinned = true;
  return count_ - 1;
}

// All but the newest moment, which begins the next stretch.
void Track::close_stretch() {
  keep(open_, 0, open_.moments.size() - 1);
  const size_t done = open_.moments.end()[-2].end;
  open_.changes.erase(open_.changes.begin(), open_.changes.begin() + static_cast<ptrdiff_t>(done));
  open_.moments.erase(open_.moments.begin(), open_.moments.end() - 1);
  open_.moments[0].end -= done;
  coarsen();
}

void Track::finish() {
  if (!open_.moments.empty()) keep(open_, 0, open_.moments.size());
  open_ = {};
  coarsen();
}

void Track::keep(const Series& from, size_t first, size_t end) {
  const auto moments = std::span(from.moments).subspan(first, end - first);
  const Moment* lowest = &*std::ranges::min_element(moments, {}, &Moment::level);
  const Moment* highest = &*std::ranges::max_element(moments, {}, &Moment::level);
  size_t start = first == 0 ? 0 : from.moments[first - 1].end;
  for (const Moment& moment : moments) {
    if (&moment != lowest && &moment != highest && &moment != &moments.back() && !moment.is_pinned)
      continue;
    const auto changes = std::span(from.changes).subspan(start, moment.end - start);
    for (const Change& change : changes) sums_[change.slot] += change.holding;
    for (const Change& change : changes) {
      if (!sums_[change.slot].empty())
        kept_.changes.push_back({change.slot, std::exchange(sums_[change.slot], {})});
    }
    start = moment.end;
    kept_.moments.emplace_back(moment).end = kept_.changes.size();
  }
}

// Two stretches make one, and its extremes are among theirs.
void Track::coarsen() {
  while (kept_.moments.size() > most_moments_ || kept_.changes.size() > most_changes_) {
    const auto [times, numbers] = stretch_of(kept_.moments.back());
    if (times == 0 && numbers == 0) return;
    int& shift = times > numbers ? time_shift_ : number_shift_;
    if (shift == 63) return;
    ++shift;
    const Series finer = std::exchange(kept_, {});
    size_t first = 0;
    for (size_t next = 1; next <= finer.moments.size(); ++next) {
      if (next == finer.moments.size() ||
          stretch_of(finer.moments[next]) != stretch_of(finer.moments[first]))
        keep(finer, std::exchange(first, next), next);
    }
  }
}

size_t Track::position_of(uint64_t number) const {
  return std::ranges::lower_bound(kept_.moments, number, {}, &Moment::number) -
         kept_.moments.begin();
}

}  // namespace gpumem::history

// What a trace's blocks add up to. They are those of one device and one level: the pool's if it has
// one, else the driver's.
#pragma once

#include <span>

#include "analyzer/replay/layer_trace.h"

namespace gpumem::replay {

std::vector<Block> blocks_on(const Trace& trace, format::Account device);

struct Death {
  uint32_t time;
  uint32_t index;

  auto operator<=>(const Death&) const = default;
};
// Of deaths that are in order of index.
void sort_by_time(std::vector<Death>& deaths);

// Calls visit(index, is_birth) for each birth and death of the lives that count, in order of time.
template <class Life>
void in_order(const std::vector<Life>& lives, auto visit, auto counts) {
  std::vector<Death> deaths;
  deaths.reserve(lives.size());
  for (uint32_t index = 0; const Life& life : lives) {
    if (life.died != kNever && counts(life)) deaths.push_back({life.died, index});
    ++index;
  }
  sort_by_time(deaths);
  auto death = deaths.begin();
  for (uint32_t index = 0; index < lives.size(); ++index) {
    if (!counts(lives[index])) continue;
    for (; death != deaths.end() && death->time < lives[index].born; ++death)
      visit(death->index, false);
    visit(index, true);
  }
}

template <class Life>
void in_order(const std::vector<Life>& lives, auto visit) {
  in_order(lives, visit, [](const Life&) { return true; });
}

// By layer: the most that it had of each type at one time.
std::vector<report::TypeBytes> layer_bytes(const std::vector<Block>& blocks, size_t layers,
                                           Period period = {});

// When the blocks first added up to their most.
report::TypeBytes split_at_peak(const std::vector<Block>& blocks, Period period = {});

// Both of those for blocks_on() that device, with no copy of them.
struct DeviceFigures {
  std::vector<report::TypeBytes> layer_bytes;
  report::TypeBytes split_at_peak;
};
DeviceFigures figures_on(const Trace& trace, format::Account device);

}  // namespace gpumem::replay

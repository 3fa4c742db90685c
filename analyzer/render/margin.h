// How far a real card may be from a simulated one, by the ranges of what the simulator assumed.
#pragma once

#include "analyzer/report/report.h"

namespace gpumem::render {

struct Margin {
  uint64_t less = 0;  // that a real card may need, or have to spare
  uint64_t more = 0;
  std::string why_less;  // the largest part of each, such as "the card's capacity"
  std::string why_more;

  // Whether some card within the ranges would give the other answer.
  bool is_too_close(uint64_t needs, uint64_t room) const {
    return needs <= room ? room - needs < more : needs - room <= less;
  }
  // For one that is.
  std::string sentence(uint64_t needs, uint64_t room) const;
};

// Of the bytes that gpumem counts, which is what a limit is for. Zero for a run that was not
// simulated, or is from before the ranges were recorded.
Margin margin_of_peak(const report::Report& report, const report::Device& device);

// The same with the card's capacity, its contexts and loaded code, unless --limit stands for those.
Margin margin_on_card(const report::Report& report, const report::Device& device);

// What the simulated card lost to contexts, beside the device's peak.
uint64_t context_bytes(const report::Report& report, const report::Device& device);

}  // namespace gpumem::render

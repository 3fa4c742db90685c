// The holders of one moment, for the exports of stacks. They come from the Report alone.
#pragma once

#include "analyzer/report/report.h"

namespace gpumem::exports {

struct Choice {
  std::string at = "peak";  // or "failure" or "exit"
  bool in_use = false;
  std::optional<std::string> device;
};

struct Selection {
  struct Card {
    std::string label;
    report::Sites sites;
  };
  std::string title;  // "in use at the peak"
  std::vector<Card> cards;
  std::vector<std::string> notes;  // what the reader must know of the figures
};

// Throws if the run has no such moment or device.
Selection select_holders(const report::Report& report, const Choice& choice);

// That it was simulated, is unreliable or has no exact peak.
std::vector<std::string> warnings_of(const report::Report& report);

// Outermost first, and never none.
report::Stack frames_to_export(const report::Site& site);

}  // namespace gpumem::exports

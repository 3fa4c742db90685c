// The leaks that a budget tells every gate to pass over.
#pragma once

#include <set>

#include "analyzer/compare/holder.h"
#include "analyzer/report/report.h"

namespace gpumem::gates {

class IgnoredLeaks {
 public:
  explicit IgnoredLeaks(std::vector<std::string> patterns) : patterns_(std::move(patterns)) {}

  // Gives a note for each pattern: what it took out, or that it matched nothing.
  std::vector<std::string> remove_from(report::Report& report);

  // For a baseline's leak, once the run's are removed. A baseline has only the first frames, so
  // it also takes what was ignored in the run for the same.
  bool covers(const compare::Holder& leak) const;

 private:
  std::vector<std::string> patterns_;
  std::set<std::pair<std::string, std::optional<std::string>>> removed_;
};

}  // namespace gpumem::gates

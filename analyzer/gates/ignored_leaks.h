// The leaks that a budget tells every gate to pass over.
#pragma once

#include <map>
#include <set>

#include "analyzer/compare/holder.h"
#include "analyzer/report/report.h"

namespace gpumem::gates {

class IgnoredLeaks {
 public:
  explicit IgnoredLeaks(std::vector<std::string> patterns) : patterns_(std::move(patterns)) {}

  // Gives a note for each pattern: what it took out, or that it matched nothing.
  std::vector<std::string> remove_from(report::Report& report);

  // From one list of a baseline's, once the run's are removed. Gives their bytes.
  uint64_t remove_from(compare::Holders& leaks) const;

 private:
  using Name = std::pair<std::string, std::optional<std::string>>;

  // Adds its bytes to each pattern that matches.
  bool matches(const report::Stack& stack, const std::optional<std::string>& scope, uint64_t bytes,
               std::map<std::string, uint64_t>& tally) const;

  std::vector<std::string> patterns_;
  // A baseline has no lines and few frames, so it goes by what became of the run's of that name.
  std::set<Name> removed_;
  std::multimap<Name, uint64_t> left_;
};

}  // namespace gpumem::gates

// Which sites hold more or less in one run than in another.
#pragma once

#include "analyzer/compare/holder.h"

namespace gpumem::compare {

struct Change {
  std::string site;  // with as many callers as it takes to tell it from the others
  std::optional<std::string> scope;
  uint64_t before = 0;
  uint64_t after = 0;
  report::SharedStack stack;  // from the later run, if it is there

  int64_t rise() const { return static_cast<int64_t>(after - before); }
  // "make_workspace at solver.cpp:88 went from 256 to 512 MiB"
  std::string sentence() const;
};
using Changes = std::vector<Change>;

// The largest rise first and the largest fall last. Nothing if either run has bytes whose holder
// is not known, since they could be any site's.
std::optional<Changes> changes(const Holders& before, const Holders& after);

// The `most` largest either way, in their order.
Changes largest(Changes all, size_t most);

}  // namespace gpumem::compare

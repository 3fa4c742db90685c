// The JSON fields of a world, which a run's record and a report share.
#pragma once

#include "analyzer/document/json.h"
#include "analyzer/report/world.h"

namespace gpumem::report {

void fields(auto& visit, World& value) {
  FIELD(size);
  FIELD(ranks);
  FIELD(chosen);
  FIELD(others);
}

}  // namespace gpumem::report

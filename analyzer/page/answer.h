// What the page begins with: whether the job fits and what to change, with each change's timeline.
#pragma once

#include "analyzer/document/json.h"
#include "analyzer/replay/run.h"

namespace gpumem::page {

// Null if no device's memory was used.
Json answer_json(const replay::Run& run, const report::Report& report);

}  // namespace gpumem::page

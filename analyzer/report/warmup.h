// A report as --warmup sees it.
#pragma once

#include "analyzer/report/report.h"

namespace gpumem::report {

// Makes each device's peaks and their holders those after that many steps. If they are not all
// known, it gives the reason.
std::optional<std::string> skip_warmup(Report& report, uint64_t steps);

}  // namespace gpumem::report

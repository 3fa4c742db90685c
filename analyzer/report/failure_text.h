// Running out of memory, in plain words. It is the first thing that the reader wants to know.
#pragma once

#include "analyzer/report/report.h"

namespace gpumem::report {

// These are empty if nothing ran out.
std::string failure_section(const Report& report);
std::vector<std::string> failure_lines(const Report& report);

}  // namespace gpumem::report

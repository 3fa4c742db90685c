// Running out of memory, in plain words. It is the first thing that the reader wants to know.
#pragma once

#include "analyzer/report/report.h"

namespace gpumem::report {

// The one to explain: the last of the first process that did not recover, or else the very first.
const OutOfMemory* main_failure(const Report& report);

// Pieces for other writers, which have to make them safe.
std::string request_text(const Report& report, const OutOfMemory& failure);
std::string held_text(const Report& report, const OutOfMemory& failure);
// Empty where the holders say it all.
std::string cause_text(const Report& report, const OutOfMemory& failure);

// These are empty if nothing ran out.
std::string failure_section(const Report& report);
std::vector<std::string> failure_lines(const Report& report);

}  // namespace gpumem::report

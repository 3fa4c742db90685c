// Who holds the memory, in plain words: at the peak, at the end, by library and by scope.
#pragma once

#include "analyzer/report/report.h"
#include "analyzer/report/table.h"

namespace gpumem::report {

// What follows a device's figures in the text report, and in `gpumem run`'s summary.
std::string holder_sections(const Report& report, const Device& device);
std::vector<std::string> holder_lines(const Report& report, const Device& device);
// Of "managed" or "pinned" memory.
std::vector<std::string> holder_lines(const Report& report, const std::string& memory);

std::string other_holder_sections(const Report& report);

Table library_table(const DeviceDetail& detail);
Table scope_table(const Report& report);

}  // namespace gpumem::report

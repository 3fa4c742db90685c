// The report as JSON. docs/report.schema.json is the published form of this.
#pragma once

#include <string>

#include "analyzer/base/io.h"
#include "analyzer/report/report.h"

namespace gpumem::report {

std::string to_json(const Report& report);
Report read_report(const Path& path);

// Whether the file begins as to_json() writes it.
bool is_report_file(const Path& path);

}  // namespace gpumem::report

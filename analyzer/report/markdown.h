// The report as GitHub's and GitLab's Markdown, for a pull request or a job's summary.
#pragma once

#include <string>

#include "analyzer/report/report.h"

namespace gpumem::report {

std::string to_markdown(const Report& report);

}  // namespace gpumem::report

// The report as JSON, and as YAML with the same fields. docs/report.schema.json is the published
// form of this.
#pragma once

#include <string>

#include "analyzer/base/io.h"
#include "analyzer/report/report.h"

namespace gpumem {
class Document;
}

namespace gpumem::render {

void write_json(const report::Report& report, const Writer& write);
void write_yaml(const report::Report& report, const Writer& write);
// JSON in which each frame and each stack stands once.
void write_compact(const report::Report& report, const Writer& write);
std::string to_json(const report::Report& report);

bool is_report(const Document& document);
// A file of any of those forms, and of any size.
report::Report read_report(const Path& path);
// Nothing if it is another kind of file, which is then given to `read_other`.
std::optional<report::Report> read_report_or(
    const Path& path, const std::function<void(const Document&)>& read_other);

// Whether the file begins as to_json() writes it.
bool is_report_file(const Path& path);

}  // namespace gpumem::render

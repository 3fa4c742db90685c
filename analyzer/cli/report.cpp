#include "analyzer/analysis/analyze.h"
#include "analyzer/analysis/placement_log.h"
#include "analyzer/base/error.h"
#include "analyzer/cli/commands.h"
#include "analyzer/report/json.h"
#include "analyzer/report/markdown.h"
#include "analyzer/report/text.h"

namespace gpumem::cli {
namespace {

void report_placement(const ReportOptions& options) {
  for (const Path run : options.runs) {
    if (is_regular_file(run))
      throw Error("{} is a file; the placement log is in the capture folder", run.string());
    if (!exists(run)) throw Error("cannot read {}: {}", run.string(), errno_text(ENOENT));
  }
  const capture::Capture capture =
      capture::open_capture({options.runs.begin(), options.runs.end()});
  std::vector<std::string> notes;
  write_output(options.output,
               [&](const Writer& write) { notes = analysis::write_placement_log(capture, write); });
  for (const std::string& note : notes) say("lines may be missing: " + note);
}

}  // namespace

int report(const ReportOptions& options) {
  check_writable(options.output);
  if (options.format == "placement") {
    report_placement(options);
    return 0;
  }
  const report::Report report = analysis::load_run({options.runs.begin(), options.runs.end()});
  write_output(options.output, options.format == "json"       ? to_json(report)
                               : options.format == "yaml"     ? to_yaml(report)
                               : options.format == "markdown" ? to_markdown(report)
                                                              : to_text(report));
  return 0;
}

}  // namespace gpumem::cli

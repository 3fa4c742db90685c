#include "analyzer/compare/diff.h"

#include "analyzer/analysis/analyze.h"
#include "analyzer/analysis/first_difference.h"
#include "analyzer/base/error.h"
#include "analyzer/cli/commands.h"
#include "analyzer/gates/gates.h"
#include "analyzer/launch/output_files.h"
#include "analyzer/page/page.h"
#include "analyzer/report/warmup.h"

namespace gpumem::cli {
namespace {

// The replay is kept for the page's timelines.
struct ComparedRun {
  ComparedRun(const std::string& name, uint64_t warmup) {
    if (analysis::has_events(name)) {
      capture = analysis::load_capture({name}, "diff");
      run = std::make_unique<replay::Run>(capture, warmup);
    }
    report = run ? analysis::analyze(*run) : analysis::load_run({name});
    if (const auto why = skip_warmup(report, warmup)) throw Error("{}: {}", name, *why);
  }

  capture::Capture capture;
  std::unique_ptr<replay::Run> run;
  report::Report report;
};

}  // namespace

int diff(const DiffOptions& options) {
  check_writable(options.output);
  launch::check_is_none_of(options.output, {options.before, options.after});
  const uint64_t warmup = gates::parse_warmup(options.warmup);
  const ComparedRun before(options.before, warmup);
  const ComparedRun after(options.after, warmup);
  compare::Diff changes = compare::diff(before.report, after.report);
  const ComparedRun& simulated = before.report.simulated ? before : after;
  const ComparedRun& real = before.report.simulated ? after : before;
  if (simulated.report.simulated && !real.report.simulated && !real.report.is_of_snapshots() &&
      simulated.run && real.run)
    changes.first_difference = analysis::first_difference(*simulated.run, *real.run);
  write_output(options.output, options.format == "html"
                                   ? page::diff_page(changes, before.run.get(), after.run.get())
                                   : diff_text(changes, options.format));
  return 0;
}

}  // namespace gpumem::cli

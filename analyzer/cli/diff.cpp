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

// The replay takes far more memory than the report. Only the page's timelines need it again.
struct ComparedRun {
  ComparedRun(const std::string& name, uint64_t warmup, bool keeps_replay) {
    if (analysis::has_events(name)) read_events(name, warmup);
    report = run ? analysis::analyze(*run) : analysis::load_run({name});
    if (const auto why = skip_warmup(report, warmup)) throw Error("{}: {}", name, *why);
    if (keeps_replay) return;
    run.reset();
    capture = {};
  }

  void read_events(const std::string& name, uint64_t warmup) {
    if (run) return;
    capture = analysis::load_capture({name}, "diff");
    run = std::make_unique<replay::Run>(capture, warmup);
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
  const bool is_page = options.format == "html";
  ComparedRun before(options.before, warmup, is_page);
  ComparedRun after(options.after, warmup, is_page);
  compare::Diff changes = compare::diff(before.report, after.report);
  const ComparedRun& simulated = before.report.simulated ? before : after;
  const ComparedRun& real = before.report.simulated ? after : before;
  if (simulated.report.simulated && !real.report.simulated && !real.report.is_of_snapshots() &&
      analysis::has_events(options.before) && analysis::has_events(options.after)) {
    before.read_events(options.before, warmup);
    after.read_events(options.after, warmup);
    changes.first_difference = analysis::first_difference(*simulated.run, *real.run);
  }
  write_output(options.output, [&](const Writer& write) {
    if (!is_page) return write_diff(changes, options.format, write);
    write(page::diff_page(changes, before.run.get(), after.run.get()));
  });
  return 0;
}

}  // namespace gpumem::cli

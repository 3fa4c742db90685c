#include "analyzer/analysis/analyze.h"
#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/cli/commands.h"
#include "analyzer/exports/perfetto.h"
#include "analyzer/exports/placement_log.h"
#include "analyzer/exports/stacks.h"
#include "analyzer/exports/torch_snapshot.h"
#include "analyzer/launch/output_files.h"
#include "analyzer/page/page.h"
#include "analyzer/render/json.h"
#include "analyzer/render/markdown.h"
#include "analyzer/render/text.h"

namespace gpumem::cli {
namespace {

std::vector<Path> runs_of(const ReportOptions& options) {
  return {options.runs.begin(), options.runs.end()};
}

capture::Capture capture_of(const ReportOptions& options, std::string_view purpose) {
  const std::optional<uint64_t> rank = whole_number(trimmed(options.rank.value_or("")));
  if (options.rank && !rank)
    throw Error("--rank: '{}' is not a rank; give one, like 0", *options.rank);
  return analysis::load_capture(runs_of(options), purpose, rank);
}

report::Report report_of(const ReportOptions& options) {
  return options.rank ? analysis::analyze(capture_of(options, "--rank"))
                      : analysis::load_run(runs_of(options));
}

template <std::string (*render)(const report::Report&)>
void write_report(const ReportOptions& options) {
  write_output(options.output, render(report_of(options)));
}

template <void (*render)(const report::Report&, const Writer&)>
void write_whole(const ReportOptions& options) {
  const report::Report report = report_of(options);
  write_output(options.output, [&](const Writer& write) { render(report, write); });
}

template <std::string (*render)(const exports::Selection&)>
void write_stacks(const ReportOptions& options) {
  const exports::Selection selection = exports::select_holders(
      report_of(options), {options.at.value_or("peak"), options.in_use, options.device});
  write_output(options.output, render(selection));
  std::ranges::for_each(selection.notes, say);
}

void write_placement(const ReportOptions& options) {
  const capture::Capture capture = capture_of(options, "the placement log");
  std::vector<std::string> notes;
  write_output(options.output,
               [&](const Writer& write) { notes = exports::write_placement_log(capture, write); });
  for (const std::string& note : notes) say("lines may be missing: " + note);
}

void write_page(const ReportOptions& options) {
  const capture::Capture capture = capture_of(options, "--format html");
  const replay::Run run(capture, 0);
  write_output(options.output, page::report_page(run, analysis::analyze(run)));
}

template <auto write_events>
void write_trace(const ReportOptions& options) {
  const capture::Capture capture = capture_of(options, "--format " + options.format);
  const replay::Run run(capture, 0);
  const report::Report report = analysis::analyze(run);
  std::vector<std::string> notes;
  write_output(options.output,
               [&](const Writer& write) { notes = write_events(run, report, write); });
  std::ranges::for_each(notes, say);
}

struct ReportFormat {
  std::string_view name;
  void (*write)(const ReportOptions&);
  bool is_whole_report = false;  // so it may replace the saved report that it was read from
  bool is_of_stacks = false;
  bool is_binary = false;
};

constexpr ReportFormat kReportFormats[] = {
    {.name = "text", .write = write_report<render::to_text>},
    {.name = "json", .write = write_whole<render::write_json>, .is_whole_report = true},
    {.name = "yaml", .write = write_whole<render::write_yaml>, .is_whole_report = true},
    {.name = "compact", .write = write_whole<render::write_compact>, .is_whole_report = true},
    {.name = "markdown", .write = write_report<render::to_markdown>},
    {.name = "html", .write = write_page},
    {.name = "placement", .write = write_placement},
    {.name = "perfetto", .write = write_trace<exports::write_perfetto>, .is_binary = true},
    {.name = "snapshot", .write = write_trace<exports::write_snapshot>, .is_binary = true},
    {.name = "pprof",
     .write = write_stacks<exports::to_pprof>,
     .is_of_stacks = true,
     .is_binary = true},
    {.name = "folded", .write = write_stacks<exports::to_folded>, .is_of_stacks = true},
};

}  // namespace

std::vector<std::string> report_formats() {
  std::vector<std::string> names;
  for (const ReportFormat& format : kReportFormats) names.emplace_back(format.name);
  return names;
}

int report(const ReportOptions& options) {
  const ReportFormat& format =
      *std::ranges::find(kReportFormats, options.format, &ReportFormat::name);
  if (!format.is_of_stacks && (options.at || options.in_use || options.device))
    throw Error("--at, --in-use and --device go with --format pprof or folded");
  if (format.is_binary && options.output == "-" && isatty(STDOUT_FILENO) != 0)
    throw Error("--format {} is not text; give -o FILE", format.name);
  check_writable(options.output);
  if (!format.is_whole_report)
    launch::check_is_none_of(options.output, {options.runs.begin(), options.runs.end()});
  format.write(options);
  return 0;
}

}  // namespace gpumem::cli

#include <csignal>

#include "analyzer/analysis/analyze.h"
#include "analyzer/base/progress.h"
#include "analyzer/base/strings.h"
#include "analyzer/capture/pack.h"
#include "analyzer/cli/commands.h"
#include "analyzer/gates/gates.h"
#include "analyzer/launch/child.h"
#include "analyzer/launch/environment.h"
#include "analyzer/launch/installation.h"
#include "analyzer/launch/output_files.h"
#include "analyzer/launch/output_folder.h"
#include "analyzer/launch/program.h"
#include "analyzer/launch/ray_watch.h"
#include "analyzer/launch/read_backs.h"
#include "analyzer/launch/simulation.h"
#include "analyzer/launch/world.h"
#include "analyzer/page/page.h"
#include "analyzer/render/json.h"
#include "analyzer/render/text.h"
#include "gpumem/format/folder.h"
#include "gpumem/format/shared_counters.h"

namespace gpumem::cli {
namespace {

std::optional<Path> chosen_folder(const RunOptions& options) {
  if (options.output) return *options.output;
  const char* variable = launch::users_variable(format::kOutputVariable);
  return variable != nullptr ? std::optional<Path>(variable) : std::nullopt;
}

// Checks them too.
launch::StopRule export_settings(const RunOptions& options) {
  for (const format::Option& option : format::kOptions)
    launch::export_option(option, options.for_shim.at(option.flag));
  launch::export_memory_growth(options.memory_growth);
  launch::export_values(options.values, options.simulate.has_value());
  launch::export_past_oom(options.past_oom, options.simulate.has_value());
  const launch::StopRule rule{launch::parse_steps(options.steps),
                              launch::parse_timeout(options.timeout)};
  if (rule.steps) launch::check_steps_can_be_watched();
  return rule;
}

std::vector<std::string> export_read_backs(const RunOptions& options) {
  if (!options.read_backs.empty() && !options.simulate)
    throw Error("--read-back needs --simulate: a real GPU computes what the program reads back");
  return launch::export_read_backs(options.read_backs);
}

Path claim_outputs(const RunOptions& options, const Path& program,
                   const format::RunIdentity& identity) {
  const std::optional<Path> chosen = chosen_folder(options);
  for (const auto& output : {options.json, options.html}) {
    if (output) launch::check_output_file(*output, chosen);
  }
  if (options.html && options.html == options.json)
    throw Error("--json and --html both write to {}; name another file", *options.html);
  launch::check_is_none_of(options.html, {options.json});
  if (chosen) launch::check_is_none_of(options.html, {*chosen / format::kReportName});
  const std::optional<Path> log =
      launch::export_placement(options.log_placement, chosen, options.json);
  if (log) launch::check_is_none_of(options.html, {*log});
  const auto start_log = [&](bool joined) {
    if (log) launch::start_placement_log(*log, joined);
  };
  if (chosen) {
    launch::claim_output(*chosen, identity, options.overwrite, start_log);
    return *chosen;
  }
  Path folder = launch::claim_default_output(program, identity);
  start_log(false);
  return folder;
}

bool names_a_descriptor(const std::optional<std::string>& path) {
  return path && (*path == "-" || path->starts_with("/dev/") || path->starts_with("/proc/"));
}

std::optional<gates::Gates> prepare_gates(const RunOptions& options) {
  for (const auto& output : {options.json, options.html, options.log_placement})
    launch::check_is_none_of(output, {options.gates.baseline, options.gates.budget});
  return options.is_trial ? std::nullopt : gates::prepare(options.gates);
}

// Helpers such as Python's resource tracker end a moment after their parent. Work that is to be
// judged gets longer, unless the stopper has waited for it already.
launch::Grace grace_of(const RunOptions& options, const std::optional<gates::Gates>& gates) {
  const bool longer = gates && !options.steps && !options.timeout;
  return {launch::Seconds(longer ? 10 : 2),
          gates ? gates->expected : render::Expected{{}, options.gates.expect_daemon}};
}

void note_ending(const launch::Ending& ending, const launch::Stopper& stopper,
                 const launch::StopRule& rule, std::string_view origin,
                 capture::RunRecord& record) {
  record.code = ending.exit.code;
  record.signal = ending.exit.signal;
  if (ending.unseen) record.problems.push_back(*ending.unseen);
  if (stopper.reason()) {
    record.stopped = stopper.reason();
    record.host = launch::host_name();
    record.stopped_pids = stopper.stopped_pids();
    record.stopped_at = ending.stopped_at;
  }
  if (stopper.reason() == "timeout") record.steps_missed = rule.steps;
  if (!ending.leftovers.empty()) {
    record.leftovers = {std::string(format::process_space().view()), std::string(origin),
                        ending.leftovers};
  }
}

// Gives the cause if it fails.
std::optional<std::string> try_to_pack(const capture::Capture& capture) {
  try {
    capture::pack(capture);
    return std::nullopt;
  } catch (const std::exception& error) {
    return error.what();
  }
}

report::Report conclude(const RunOptions& options, const Path& folder, uint64_t warmup) {
  format::sweep_shared_counters();
  launch::collect_staged_files(folder);
  if (options.quiet) Progress::turn_off();
  const capture::Capture capture = capture::open_capture({folder});
  // First, since a packed log is the quicker to read.
  const std::optional<std::string> pack_failure = try_to_pack(capture);
  const replay::Run replayed(capture, warmup);
  report::Report report = analysis::analyze(replayed);
  if (!options.quiet) std::ranges::for_each(render::summary_lines(report), say);

  const auto json = [&](const Writer& write) { render::write_json(report, write); };
  if (options.json) write_output(*options.json, json);
  const Path saved = folder / format::kReportName;
  if (exists(symlink_status(saved)) && !render::is_report_file(saved)) {
    say(fmt::format("{} is not gpumem's, so it was left alone", saved.string()));
  } else {
    write_output(saved, json);
  }
  if (options.html) write_output(*options.html, page::report_page(replayed, report));
  if (pack_failure) say("the capture is whole, but not packed: " + *pack_failure);
  if (!options.quiet) say("for more: " + command_line({"gpumem", "report", folder.string()}));
  return report;
}

int apply_gates(report::Report report, const gates::Gates& gates, int status) {
  if (status != 0) {
    say(fmt::format("the program failed, so {}", gates.baseline_to_write
                                                     ? "the baseline was not written"
                                                     : "its memory was not judged"));
    return status;
  }
  const gates::Verdict verdict = gates::check(std::move(report), gates);
  std::ranges::for_each(verdict_lines(verdict), say);
  return static_cast<int>(verdict.outcome());
}

}  // namespace

int run(const RunOptions& options) {
  // All that can be refused is, before an earlier capture is touched.
  if (options.command.empty())
    throw Error("name a program: gpumem run [OPTIONS] [--] PROGRAM [ARG...]");
  const launch::StopRule rule = export_settings(options);
  const std::optional<gates::Gates> gates = prepare_gates(options);
  const std::vector<std::string> read_backs = export_read_backs(options);
  capture::RunRecord record;
  record.world =
      launch::parse_world(options.world_size, options.ranks, options.simulate.has_value());
  if (options.simulate) {
    launch::preload_simulator(record.world ? launch::export_world(*record.world, *options.simulate)
                                           : *options.simulate);
  }
  launch::preload_shim();
  Path program = launch::find_program(options.command[0]);
  record.command = options.command;
  if (!read_backs.empty()) record.read_backs = read_backs;
  if (const auto obstacle = launch::why_not_preloadable(program))
    record.problems.push_back(*obstacle);

  const auto identity = format::RunIdentity::begin(launch::users_variable(format::kRunIdVariable));
  const Path folder = claim_outputs(options, program, identity);
  const std::optional<Path> enclosing = launch::enclosing_capture();
  launch::export_run(folder, identity);
  if (options.whole_generations) launch::set_variable(format::kWholeGenerationsVariable, "1");
  const std::string alarm =
      fmt::format("{}/gpumem-alarm-{}", format::kSharedFolder, format::random_nonce().view());
  launch::set_variable(format::kAlarmVariable, alarm);
  if (options.simulate) record.simulate = launch::simulated_name(*options.simulate);
  capture::write_run_record(folder, identity.origin.view(), record);

  for (const std::string& problem : record.problems) say("WARNING: " + problem);
  if (options.simulate) {
    say(
        fmt::format("simulating {}: kernels do not run, so whatever the program computes and saves "
                    "is meaningless",
                    *record.simulate));
  }
  const launch::Sampling sampling =
      launch::prepare_sampling(folder, identity.origin.view(), options.simulate.has_value());
  launch::Stopper stopper(rule, folder);
  std::vector<std::string> command = options.command;
  if (record.world) launch::prepare_ranks(*record.world, program, command);
  const launch::Ending ending = launch::run_child(
      program, command, names_a_descriptor(options.json) || names_a_descriptor(options.html),
      stopper, sampling, grace_of(options, gates));
  const report::Exit& exit = ending.exit;
  const int own_status = exit.signal ? 128 + *exit.signal : exit.code.value_or(0);
  const int status = stopper.reason() ? 0 : own_status;

  // From here on, nothing may hide how the program ended.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    if (unlink(alarm.c_str()) == 0 || errno == EPERM) {
      record.problems.emplace_back("a process used CUDA but could not write to the capture folder");
    }
    if (const auto missing =
            ending.used_outside_ray ? launch::missing_ray_workers(folder) : std::nullopt)
      record.problems.push_back(*missing);
    note_ending(ending, stopper, rule, identity.origin.view(), record);
    if (record.world) launch::conclude_world(*record.world, status == 0, record.problems);
    for (const std::string& line : stopper.conclude()) say(line);
    capture::write_run_record(folder, identity.origin.view(), record);
    report::Report report = conclude(options, folder, gates ? gates->warmup : 0);
    if (enclosing && !report.processes.empty()) launch::tell_of_inner_run(*enclosing, folder);
    if (gates) return apply_gates(std::move(report), *gates, status);
  } catch (const std::exception& error) {
    say(error.what());
    if (status == 0) return kRunFailure;
  }
  return status;
}

}  // namespace gpumem::cli

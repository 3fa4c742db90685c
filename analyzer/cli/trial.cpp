#include "analyzer/cli/trial.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "analyzer/analysis/analyze.h"
#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/render/text.h"
#include "analyzer/render/world_text.h"
#include "gpumem/format/folder.h"

namespace gpumem::cli {
namespace {

constexpr size_t kLinesShown = 15;
constexpr int kInterrupts[] = {SIGINT, SIGTERM, SIGHUP};

[[noreturn]] void run_here(const RunOptions& options, const Path& log) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  const int output = open(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  const int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
  int status = kRunFailure;
  try {
    if (output < 0 || input < 0) throw Error("cannot write {}: {}", log.string(), errno_text());
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    status = run(options);
  } catch (const std::exception& error) {
    say(error.what());
  }
  std::exit(status);
}

// Throws if we are interrupted, once the run has ended.
int run_apart(const RunOptions& options, const Path& log) {
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  for (const int number : kInterrupts) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      sigaddset(&awaited, number);
  }
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &before);
  const pid_t child = fork();
  if (child == 0) {
    sigprocmask(SIG_SETMASK, &before, nullptr);
    run_here(options, log);
  }
  if (child < 0) throw Error("cannot start a process: {}", errno_text());
  int status = 0;
  int interrupt = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    const int number = sigwaitinfo(&awaited, nullptr);
    if (number <= 0 || number == SIGCHLD) continue;
    interrupt = number;
    kill(child, SIGTERM);
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (interrupt != 0) throw Error("interrupted").with_status(128 + interrupt);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void show_end(const Path& log) {
  std::vector<std::string> lines = split(trimmed(read_text(log, UINT32_MAX)), '\n');
  if (lines.size() > kLinesShown) lines.erase(lines.begin(), lines.end() - kLinesShown);
  for (const std::string& line : lines) say("  | " + line);
}

const char* remedy_for_failure(const RunOptions& options,
                               const estimate::Placeholder& placeholder) {
  if (varies_world(options)) return "; if the job has no such size, give --min or --multiple-of";
  return placeholder.is_length() ? "; if the model has no such length, give --min or --max" : "";
}

}  // namespace

bool varies_world(const RunOptions& options) {
  return options.world_size && options.world_size->starts_with('{');
}

Trial try_value(RunOptions options, const estimate::Placeholder& placeholder, uint64_t value,
                const Path& folder) {
  const std::string what = fmt::format("{} {}", placeholder.name(), value);
  Trial trial{folder / fmt::format("{}-{}", placeholder.name(), value), {}};
  const Path log = trial.capture.string() + ".log";
  const RunOptions given = options;
  options.command = placeholder.command_with(value);
  if (varies_world(options)) {
    options.world_size = options.command.back();
    options.command.pop_back();
  }
  options.output = trial.capture;
  options.json.reset();
  options.quiet = options.is_trial = true;
  const Path saved = trial.capture / format::kReportName;
  if (exists(trial.capture) && !options.overwrite)
    throw Error("{} exists; choose another folder, or give --overwrite", trial.capture.string());
  const int status = run_apart(options, log);
  if (!exists(saved) || status == kRunFailure) {
    show_end(log);
    throw Error("the run at {} could not be made", what);
  }
  trial.report = analysis::load_run({saved});
  const report::Report& report = trial.report;
  // What is expected of children does not excuse the program itself.
  const render::Expected expected{options.gates.expect_failure, options.gates.expect_daemon};
  const bool ran_out = std::ranges::any_of(
      render::fatal_out_of_memory(report, status == 0 ? expected : render::Expected()),
      [](const report::OutOfMemory* failure) { return failure->device.starts_with("GPU"); });
  if (ran_out) return trial;
  const auto world = report.simulated ? report.simulated->world : std::nullopt;
  if (world && render::why_too_few_ranks(*world)) {
    RunOptions wider = given;
    wider.ranks = render::wider_choice(*world);
    wider.overwrite = true;
    if (!given.quiet) say("  the ranks differ, so it runs again with --rank " + *wider.ranks);
    return try_value(wider, placeholder, value, folder);
  }
  if (status != 0) {
    show_end(log);
    throw Error("at {} the program {}, and not for lack of GPU memory{}", what,
                render::outcome(report), remedy_for_failure(given, placeholder));
  }
  if (report.unreliable) throw Error("the run at {} is unreliable: {}", what, report.reasons.at(0));
  if (report.detail && report.detail->stopped == "timeout")
    throw Error("at {} the program did not finish its steps within --timeout", what);
  if (const auto why = render::why_incomplete(report, expected)) {
    show_end(log);
    throw Error("the run at {} is incomplete, and not for lack of GPU memory: {}", what, *why);
  }
  if (report.devices.empty()) throw Error("at {} the program used no GPU's memory", what);
  trial.fits = true;
  return trial;
}

}  // namespace gpumem::cli

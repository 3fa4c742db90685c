#include "analyzer/render/shortfall.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyzer/base/strings.h"
#include "analyzer/render/table.h"
#include "analyzer/render/world_text.h"

namespace gpumem::render {
namespace {

using Command = std::vector<std::string>;

constexpr const char* kIfFailureIsMeant = "if that is meant, name it with --expect-failure";
constexpr const char* kLetWorkersExit =
    "let workers exit by themselves, as multiprocessing's close() and join() do";
constexpr const char* kLetActorsExit =
    "Ray kills its actors at the end, so end each with __ray_terminate__ first";

bool matches_command(const std::string& pattern, const Command& command) {
  const auto fits = [&](const std::string& text) {
    return matches(pattern, text) || matches("*/" + pattern, text);
  };
  return fits(fmt::format("{}", fmt::join(command, " "))) || std::ranges::any_of(command, fits);
}

bool any_matches_command(const std::vector<std::string>& patterns, const Command& command) {
  return std::ranges::any_of(
      patterns, [&](const std::string& pattern) { return matches_command(pattern, command); });
}

// Without the program's folder, which would crowd out its arguments.
std::string process_words(uint64_t pid, Command command) {
  if (command.empty()) return fmt::format("process {}", pid);
  if (pid == 0) return "the process of " + shortened(command[0], 100);  // a snapshot
  // setproctitle blanks the arguments that it does not need.
  while (command.size() > 1 && command.back().empty()) command.pop_back();
  command[0].erase(0, command[0].rfind('/') + 1);
  return fmt::format("process {} ({})", pid, shortened(command_line(command), 100));
}

std::string others_too(size_t count, const char* what) {
  return count < 2 ? ""
                   : fmt::format(", and {} {} too", counted(count - 1, "other", "others"), what);
}

// Neither of these is given an empty list.
std::string failure_sentence(const std::vector<report::FailedProcess>& failed) {
  const report::FailedProcess& first = failed.front();
  return fmt::format(
      "{} {}{}", process_words(first.pid, first.command),
      first.code ? fmt::format("exited with status {}", *first.code) : "crashed or was killed",
      others_too(failed.size(), "failed"));
}

std::string leftover_sentence(const std::vector<report::Leftover>& left) {
  return fmt::format("{} outlived the program{}", process_words(left[0].pid, left[0].command),
                     others_too(left.size(), "did"));
}

template <class Item, class Keep>
std::vector<Item> those_of(const std::optional<std::vector<Item>>& all, Keep keep) {
  std::vector<Item> kept = all.value_or(std::vector<Item>());
  std::erase_if(kept, [&](const Item& item) { return !keep(item.command); });
  return kept;
}

Command command_of(const report::Report& report, const report::OutOfMemory& failure) {
  Command command;
  for (const report::Process& process : report.processes) {
    if (process.pid == failure.pid && process.host == failure.host.value_or(process.host))
      command = process.command;
  }
  return command;
}

// A report from before `failed_processes` shows a kill only by what it does not know.
bool hides_a_kill(const report::Report& report) {
  if (report.failed_processes || report.is_of_snapshots()) return false;
  const auto was_killed = [](const report::Process& process) {
    return std::ranges::any_of(process.devices, [](const report::Device& device) {
      return device.allocations > 0 && device.detail && !device.detail->leaks;
    });
  };
  const bool stopped = report.detail && report.detail->stopped;
  return (!stopped && std::ranges::any_of(report.processes, was_killed)) ||
         report.has_finding(FindingKind::peak_may_be_higher);
}

std::optional<std::string> why_a_process_failed(const report::Report& report,
                                                const Expected& expected) {
  if (const auto fatal = fatal_out_of_memory(report, expected); !fatal.empty()) {
    const report::OutOfMemory& last = *fatal.back();
    return fmt::format("{} ran out of memory on {}, asking for {}; {}",
                       process_words(last.pid, command_of(report, last)), last.device,
                       human_size(last.requested), kIfFailureIsMeant);
  }
  const auto failed = those_of(report.failed_processes,
                               [&](const Command& command) { return !expected.may_fail(command); });
  if (!failed.empty()) {
    const bool is_rays = !failed[0].command.empty() && failed[0].command[0].starts_with("ray::");
    // Ray's signal leaves its actors time to exit with 1, or does not.
    const char* remedy = is_rays ? kLetActorsExit : failed[0].code ? nullptr : kLetWorkersExit;
    return fmt::format("{}; {}{}", failure_sentence(failed),
                       remedy != nullptr ? fmt::format("{}, or ", remedy) : "", kIfFailureIsMeant);
  }
  if (!hides_a_kill(report)) return std::nullopt;
  return fmt::format("a process that used a GPU crashed or was killed; {}", kLetWorkersExit);
}

}  // namespace

bool Expected::may_fail(const Command& command) const {
  return any_matches_command(failures, command);
}

bool Expected::may_be_left(const Command& command) const {
  return any_matches_command(daemons, command);
}

std::vector<const report::OutOfMemory*> fatal_out_of_memory(const report::Report& report,
                                                            const Expected& expected) {
  std::vector<const report::OutOfMemory*> fatal;
  if (!report.detail) return fatal;
  for (const report::OutOfMemory& failure : report.detail->out_of_memory) {
    if (!failure.recovered && !expected.may_fail(command_of(report, failure)))
      fatal.push_back(&failure);
  }
  return fatal;
}

std::string outcome(const report::Report& report) {
  if (report.is_of_snapshots()) {
    const size_t others = std::max<size_t>(report.processes.size(), 1) - 1;
    return others == 0 ? "is a snapshot of PyTorch's pool"
                       : fmt::format("and {} are snapshots of PyTorch's pool",
                                     counted(others, "other", "others"));
  }
  if (report.detail && report.detail->stopped)
    return fmt::format("was stopped by --{}", printable(*report.detail->stopped));
  const report::Exit& exit = report.exit;
  if (exit.signal)
    return fmt::format("was killed by signal {} ({})", *exit.signal, strsignal(*exit.signal));
  return exit.code ? fmt::format("exited with status {}", *exit.code) : "was not seen to end";
}

std::optional<std::string> why_incomplete(const report::Report& report, const Expected& expected) {
  if (report.has_finding(FindingKind::still_running)) {
    return "a process is still running; let the program wait for it, or stop it with --steps or "
           "--timeout";
  }
  const bool stopped = report.detail && report.detail->stopped;
  if (report.exit.code != 0 && !stopped && !report.is_of_snapshots())
    return "the program " + outcome(report);
  if (auto why = why_a_process_failed(report, expected)) return why;
  if (report.simulated && report.simulated->past_oom)
    return "it ran under --past-oom, where a card never runs out; run it without that";
  for (const report::Finding& finding : report.findings) {
    if (finding.kind == FindingKind::steps_not_reached || finding.kind == FindingKind::rank_failed)
      return finding.message;
  }
  if (report.simulated && report.simulated->world) {
    if (auto why = why_too_few_ranks(*report.simulated->world)) return why;
  }
  const auto left = those_of(
      report.left_running, [&](const Command& command) { return !expected.may_be_left(command); });
  if (left.empty()) return std::nullopt;
  return leftover_sentence(left) +
         ", so more work may come; let the program wait for it, or if it uses no GPU, name it with "
         "--expect-daemon";
}

std::vector<std::string> ending_lines(const report::Report& report) {
  std::vector<std::string> lines;
  if (report.failed_processes && !report.failed_processes->empty())
    lines.push_back(failure_sentence(*report.failed_processes));
  if (report.left_running && !report.left_running->empty())
    lines.push_back(leftover_sentence(*report.left_running));
  return lines;
}

std::vector<std::string> ending_notes(const report::Report& report, const Expected& expected) {
  std::vector<std::string> notes;
  const auto failed = those_of(report.failed_processes,
                               [&](const Command& command) { return expected.may_fail(command); });
  if (!failed.empty()) notes.push_back("as expected, " + failure_sentence(failed));
  if (fatal_out_of_memory(report, expected).size() < fatal_out_of_memory(report, {}).size())
    notes.emplace_back("as expected, a process ran out of memory");
  for (const report::Finding& finding : report.findings) {
    if (finding.kind == FindingKind::peak_may_be_higher && !failed.empty())
      notes.push_back(finding.message);
  }
  const auto left = those_of(report.left_running,
                             [&](const Command& command) { return expected.may_be_left(command); });
  if (!left.empty()) notes.push_back("as expected, " + leftover_sentence(left));
  if (report.detail && report.detail->stopped == "timeout" &&
      !report.has_finding(FindingKind::steps_not_reached)) {
    notes.emplace_back(
        "--timeout stopped the program, so these figures cover only the work that it got through");
  }
  if (report.is_of_snapshots()) {
    notes.emplace_back(
        "these figures cover only PyTorch's pool, and only the work before the snapshot was taken");
  }
  return notes;
}

}  // namespace gpumem::render

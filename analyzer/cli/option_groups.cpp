#include "analyzer/cli/option_groups.h"

#include <fmt/format.h>

#include "gpumem/format/options.h"

namespace gpumem::cli {
namespace {

// The parser is never shown the program (see split_off_program), so it cannot name it by itself.
class UsageWithProgram : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* /*command*/, std::string name) const override {
    return fmt::format("Usage: {} [OPTIONS] [--] PROGRAM [ARG...]\n", name);
  }
};

}  // namespace

std::string not_empty(const std::string& given) {
  return given.empty() ? "the value is empty" : "";
}

CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& value,
                      const std::string& type, const std::string& help) {
  return command.add_option(name, value, help)->type_name(type)->check(not_empty);
}

void add_output(CLI::App& command, std::string& format, const std::vector<std::string>& formats,
                std::string& file) {
  command.add_option("--format", format, "The format (default: text)")
      ->transform(CLI::IsMember(formats, CLI::ignore_case));
  command.add_option("-o,--output", file, "Write to FILE")->type_name("FILE");
}

void add_expectations(CLI::App& command, gates::Options& gates, const std::string& group) {
  const auto add = [&](const char* name, std::vector<std::string>& patterns, const char* help) {
    command.add_option(name, patterns, help)
        ->type_name("PATTERN")
        ->allow_extra_args(false)
        ->check(not_empty)
        ->group(group);
  };
  add("--expect-failure", gates.expect_failure,
      "A child whose program or argument matches may fail; '*' for any");
  add("--expect-daemon", gates.expect_daemon,
      "One that matches may be left running, if it uses no GPU");
}

void add_gates(CLI::App& command, gates::Options& gates) {
  const std::vector<CLI::Option*> options{
      add_text(command, "--max-peak", gates.max_peak, "SIZE",
               "The most that a device's peak may be"),
      add_text(command, "--max-in-use", gates.max_in_use, "SIZE",
               "The same, for what a pool hands out"),
      add_text(command, "--max-leak", gates.max_leak, "SIZE", "The most that may never be freed"),
      add_text(command, "--max-growth", gates.max_growth, "SIZE", "The most that a step may add"),
      add_text(command, "--baseline", gates.baseline, "FILE",
               "Allow no more than this baseline or saved report"),
      add_text(command, "--tolerance", gates.tolerance, "2%|SIZE",
               "How much more than the baseline to allow (default: 0)"),
      command.add_flag("--update-baseline", gates.update_baseline, "Write the baseline instead"),
      add_text(command, "--budget", gates.budget, "FILE",
               "Limits by device, scope and library, in YAML or JSON"),
      add_text(command, "--warmup", gates.warmup, "N", "Judge the peak after the first N steps"),
      command.add_flag("--strict", gates.strict, "Do not judge a simulated run that has a caveat"),
      command.add_option("--accept", gates.accept, "A caveat that --strict lets pass")
          ->type_name("FILE:LINE|WORDS")
          ->allow_extra_args(false)
          ->check(not_empty)};
  for (CLI::Option* option : options) option->group("Gates");
  add_expectations(command, gates, "Gates");
}

void add_recording_options(CLI::App& command, RunOptions& run) {
  command
      .add_option("--read-back", run.read_backs,
                  "What that line reads from a simulated GPU: 1.0, int:7 or 1.0x50,0")
      ->type_name("FILE:LINE=VALUE")
      ->allow_extra_args(false);
  for (const format::Option& option : format::kOptions) {
    if (option.value_name == nullptr) {
      command.add_flag_callback(
          option.flag, [&value = run.for_shim[option.flag]] { value = "on"; }, option.help);
      continue;
    }
    add_text(command, option.flag, run.for_shim[option.flag], option.value_name,
             option.default_value != nullptr
                 ? fmt::format("{} (default: {})", option.help, option.default_value)
                 : option.help);
  }
}

void add_run_options(CLI::App& command, RunOptions& run) {
  command.formatter(std::make_shared<UsageWithProgram>());
  for (const LaunchOption& option : kLaunchOptions)
    add_text(command, option.flag, run.*option.field, option.value_name, option.help);
  add_recording_options(command, run);
  command.add_flag("--log-placement")
      ->description("Log where each operation runs, to standard error or =FILE");
}

bool takes_program(const CLI::App& command) {
  return dynamic_cast<const UsageWithProgram*>(command.get_formatter().get()) != nullptr;
}

}  // namespace gpumem::cli

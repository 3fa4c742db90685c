// The command line.
#include <cxxabi.h>

#include <CLI/CLI.hpp>
#include <functional>
#include <map>

#include "analyzer/base/error.h"
#include "analyzer/base/io.h"
#include "analyzer/base/strings.h"
#include "analyzer/cli/commands.h"
#include "analyzer/cli/option_groups.h"
#include "analyzer/launch/world.h"
#include "gpumem/base/files.h"
#include "gpumem/format/shared_counters.h"

namespace gpumem::cli {
namespace {

constexpr int kBadInput = 2;

void say_out_of_memory() {
  write_all(STDERR_FILENO,
            "gpumem: gpumem itself ran out of the host's memory; give it more, or read "
            "one --rank at a time\n");
}

// A tree of JSON allocates in its destructor, from which no exception can be caught.
void exit_clearly_when_out_of_memory(int status) {
  static const int failure = status;
  static const std::terminate_handler usual = std::set_terminate([] {
    const std::type_info* thrown = abi::__cxa_current_exception_type();
    if (thrown == nullptr || *thrown != typeid(std::bad_alloc)) usual();
    say_out_of_memory();
    _exit(failure);
  });
}

// The value for GPUMEM_LOG_PLACEMENT, if the argument is --log-placement[=FILE]. CLI11 would read a
// flag's value as a truth value.
std::optional<std::string> placement_value(const std::string& argument) {
  if (argument == "--log-placement") return "1";
  if (!argument.starts_with("--log-placement=")) return std::nullopt;
  std::string file = argument.substr(argument.find('=') + 1);
  if (file.empty()) throw CLI::ValidationError("--log-placement", "the file's name is empty");
  return file;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "gpumem " GPUMEM_VERSION);
    app_.require_subcommand(0, 1);
    define_run();
    define_report();
    define_check();
    define_diff();
    define_estimate();
    define_fit();
    define_info();
    define_control();
    define_top();
    define_metrics();
    define_doctor();
    define_calibrate();
    define_hollow();
    define_kernel();
    add("pack", "Compress a finished capture, as run does", [this] { return pack(packed_); })
        .add_option("CAPTURE", packed_, "Capture folders")
        ->required();
    add("preload-path", "Print the shim's path, for LD_PRELOAD", preload_path);
    add("completion", "Print the script that completes gpumem's words in a shell",
        [this] { return completion(shell_); })
        .add_option("SHELL", shell_, "The shell")
        ->transform(CLI::IsMember(shells(), CLI::ignore_case))
        ->required();
  }

  int execute(std::vector<std::string> arguments) {
    const std::string name = arguments.empty() ? "" : arguments[0];
    const int failure = name == "run" ? kRunFailure : kBadInput;
    const auto action = actions_.find(name);
    try {
      if (name == "--source-lines") return source_lines(std::span(arguments).subspan(1));
      if (name == "--unpack") return unpack();
      if (name == "--cell") return report_cell();
      if (name == "--complete") return complete(table_of(app_), std::span(arguments).subspan(1));
      if (name == "--manual" && arguments.size() == 2)
        return write_manual(table_of(app_), arguments[1]);
      if (name == "--start-ranks")
        return launch::start_ranks({arguments.begin() + 1, arguments.end()});
      if (action == actions_.end() && !name.starts_with('-')) throw unknown_command(name);
      if (name == "run" || name == "fit")
        split_off_program(arguments, name == "run" ? run_ : fit_.run);
      if (name == "kernel") split_off_program(arguments, kernel_.run);
      std::ranges::reverse(arguments);
      app_.parse(arguments);
      if (action == actions_.end()) throw unknown_command(name);
      exit_clearly_when_out_of_memory(failure);
      format::sweep_shared_counters();
      return action->second();
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      say(fmt::format("{}; see `gpumem {}--help`", error.what(),
                      action != actions_.end() ? name + " " : ""));
    } catch (const Error& error) {
      say(error.what());
      return error.status().value_or(failure);
    } catch (const std::bad_alloc&) {
      say_out_of_memory();
    } catch (const std::exception& error) {
      say(error.what());
    }
    return failure;
  }

 private:
  CLI::App& add(const std::string& name, const std::string& help, std::function<int()> action) {
    actions_[name] = std::move(action);
    return *app_.add_subcommand(name, help);
  }

  void define_run() {
    CLI::App& command = add("run", "Run a program and its children, and report their GPU memory",
                            [this] { return run(run_); });
    command.footer(
        "PROGRAM and its arguments come last, as in: gpumem run --steps 5 python train.py");
    add_text(command, "-o,--output", run_.output, "DIR",
             "The capture folder (default: gpumem-PROGRAM-PID)");
    command.add_flag("--overwrite", run_.overwrite, "Replace an earlier capture in that folder");
    add_text(command, "--json", run_.json, "FILE", "Also write the JSON report to FILE");
    add_text(command, "--html", run_.html, "FILE", "Also write the HTML report to FILE");
    add_run_options(command, run_);
    command.add_flag("--past-oom", run_.past_oom,
                     "Go on past the simulated card's end, and say how large a card is needed");
    command.add_flag("-q,--quiet", run_.quiet, "Print no summary");
    add_gates(command, run_.gates);
  }

  void define_report() {
    CLI::App& command = add("report", "Report on a run", [this] { return report(report_); });
    command
        .add_option("RUN", report_.runs, "Capture folders, PyTorch snapshots, or a saved report")
        ->required();
    add_output(command, report_.format, report_formats(), report_.output);
    add_text(command, "--rank", report_.rank, "N", "Only that rank of a job, in full");
    const std::vector<CLI::Option*> options{
        command.add_option("--at", report_.at, "The moment (default: peak)")
            ->transform(CLI::IsMember({"peak", "failure", "exit"}, CLI::ignore_case)),
        command.add_flag("--in-use", report_.in_use,
                         "A pool's blocks, not the driver's allocations"),
        add_text(command, "--device", report_.device, "DEVICE", "One device (default: all)")};
    for (CLI::Option* option : options) option->group("For pprof and folded");
  }

  void define_check() {
    CLI::App& command =
        add("check", "Fail if a run took too much GPU memory", [this] { return check(check_); });
    command.footer("Exit status: 0 passed, 1 over budget, 2 bad usage or input, 3 cannot judge");
    command.add_option("RUN", check_.runs, "Capture folders, PyTorch snapshots, or a saved report")
        ->required();
    add_output(command, check_.format, {"text", "json", "markdown", "junit"}, check_.output);
    add_gates(command, check_.gates);
  }

  void define_diff() {
    CLI::App& command =
        add("diff", "Show what changed between two runs", [this] { return diff(diff_); });
    command
        .add_option("OLD", diff_.before, "A capture folder, a PyTorch snapshot or a saved report")
        ->required();
    command.add_option("NEW", diff_.after, "Another")->required();
    add_output(command, diff_.format, {"text", "json", "yaml", "markdown", "html"}, diff_.output);
    add_text(command, "--warmup", diff_.warmup, "N", "Compare the peaks after the first N steps");
  }

  void define_estimate() {
    CLI::App& command = add("estimate", "Predict the memory at another batch size",
                            [this] { return estimate(estimate_); });
    const auto add_choice = [&](const char* name, auto& value,
                                const std::vector<std::string>& choices, const char* help) {
      command.add_option(name, value, help)->transform(CLI::IsMember(choices, CLI::ignore_case));
    };
    command.add_option("--from", estimate_.from, "Captures at two or more batch sizes")
        ->type_name("BATCH=RUN");
    add_text(command, "--model", estimate_.model, "FILE", "A memory model, in place of runs");
    add_text(command, "--save", estimate_.save, "FILE", "Write the model, as JSON or YAML");
    add_text(command, "--batch", estimate_.batch, "N", "The batch size to predict");
    add_text(command, "--capacity", estimate_.capacity, "SIZE",
             "Find the largest batch that fits in it");
    add_text(command, "--layer", estimate_.layer, "NAME",
             "Sum only this layer and those within it");
    add_text(command, "--type", estimate_.type, "TYPE", "Sum only this type, such as activations");
    add_choice("--mode", estimate_.mode, {"training", "inference"}, "(default: the model's)");
    add_choice("--dtype", estimate_.dtype, {"float64", "float32", "float16", "bfloat16"},
               "(default: the model's)");
    add_choice("--cache", estimate_.cache, {"device", "host", "none"},
               "Whether cached memory is kept on the GPU, offloaded or recomputed");
    add_text(command, "--scale", estimate_.scale, "K", "Multiply every size by K");
    add_output(command, estimate_.format, {"text", "json", "yaml"}, estimate_.output);
  }

  void define_fit() {
    CLI::App& command =
        add("fit", "Find the largest batch or context that fits, by running a program",
            [this] { return fit(fit_); });
    command.footer(
        "PROGRAM comes last, with a {name} for the number to find: gpumem fit python train.py "
        "{batch}\nWith --world-size {gpus} it finds the fewest GPUs.");
    add_text(command, "-o,--output", fit_.run.output, "DIR",
             "Keep each run's capture and output there");
    command.add_flag("--overwrite", fit_.run.overwrite, "Replace earlier ones in that folder");
    add_text(command, "--json", fit_.run.json, "FILE", "Also write the result to FILE, as JSON");
    add_text(command, "--min", fit_.least, "N", "Try none that is smaller");
    add_text(command, "--max", fit_.most, "N", "Try none that is larger");
    add_text(command, "--max-batch", fit_.max_batch, "N", "The same as --max");
    add_text(command, "--multiple-of", fit_.multiple, "N", "Try only multiples of N");
    add_text(command, "--vary", fit_.vary, "NAME", "The placeholder, if it could be several");
    add_run_options(command, fit_.run);
    add_expectations(command, fit_.run.gates, "Children");
    command.add_flag("-q,--quiet", fit_.run.quiet, "Show no progress");
  }

  void define_info() {
    CLI::App& command =
        add("info", "Print a running process's counters as JSON", [this] { return info(info_); });
    add_text(command, "DEVICE", info_.device, "DEVICE", "One device, such as GPU:0 (default: all)");
    command.add_option("--pid", info_.pid, "The process")->required()->type_name("PID");
  }

  void define_control() {
    CLI::App& command =
        add("control", "Change a running process", [this] { return control(control_); });
    command.add_option("REQUEST", control_.request, "reset-peak [DEVICE], or placement on|off")
        ->type_name("reset-peak|placement")
        ->required();
    add_text(command, "ARGUMENT", control_.argument, "DEVICE|on|off",
             "The DEVICE (default: all), or on|off");
    command.add_option("--pid", control_.pid, "The process")->required()->type_name("PID");
  }

  void define_top() {
    CLI::App& command =
        add("top", "Show a live table of processes and devices", [this] { return top(top_); });
    add_text(command, "--interval", top_.interval, "SECONDS", "Between readings (default: 1)");
    command.add_flag("--once", top_.once, "Print one reading and exit");
  }

  void define_metrics() {
    CLI::App& command = add("metrics", "Print or serve live counters in Prometheus's format",
                            [this] { return metrics(metrics_); });
    add_text(command, "--listen", metrics_.listen, "[HOST:]PORT",
             "Serve /metrics over HTTP; on loopback unless a HOST is given");
  }

  void define_doctor() {
    CLI::App& command = add("doctor", "Test whether gpumem sees every byte on this machine",
                            [this] { return doctor(doctor_); });
    add_text(command, "--simulate", doctor_.simulate, "GPU",
             "Test on this simulated GPU, even if there is a real one");
  }

  void define_calibrate() {
    CLI::App& command = add("calibrate", "Measure this machine's card, for --simulate FILE",
                            [this] { return calibrate(calibrate_); });
    command.add_option("-o,--output", calibrate_.output, "The profile: YAML, or JSON if named so")
        ->type_name("FILE")
        ->required()
        ->check(not_empty);
    add_text(command, "--simulate", calibrate_.simulate, "GPU",
             "Measure this simulated GPU instead");
  }

  void define_hollow() {
    CLI::App& command = add("hollow", "Make a checkpoint with no weights from a model's config",
                            [this] { return hollow(hollow_); });
    command.add_option("CONFIG", hollow_.config, "A Hugging Face config.json, or its folder")
        ->required()
        ->check(not_empty);
    command.add_option("-o,--output", hollow_.output, "A new or empty folder")
        ->type_name("DIR")
        ->required()
        ->check(not_empty);
    command
        .add_option("--python", hollow_.python,
                    "A Python that has torch and transformers (default: python3)")
        ->type_name("PROGRAM")
        ->check(not_empty);
  }

  void define_kernel() {
    CLI::App& command = add("kernel", "Install a Jupyter kernel that runs under gpumem",
                            [this] { return kernel(kernel_); });
    add_text(command, "--python", kernel_.python, "PROGRAM",
             "A Python that has ipykernel (default: python3)");
    add_text(command, "--name", kernel_.name, "NAME",
             "The kernel's name (default: gpumem, or gpumem-GPU if simulated)");
    add_text(command, "--prefix", kernel_.prefix, "DIR",
             "Install it under that prefix, such as an environment, and not for the user");
    for (const LaunchOption& option : kLaunchOptions) {
      if (option.suits_kernel)
        add_text(command, option.flag, kernel_.run.*option.field, option.value_name, option.help);
    }
    add_recording_options(command, kernel_.run);
    // It would take the end of a cell for a block's last use.
    command.remove_option(command.get_option("--advise"));
    // What the installed kernel gives, before its own command.
    command.add_flag("--start", kernel_.starts)->group("");
  }

  // The parser never sees the program's arguments, so it cannot reinterpret any.
  void split_off_program(std::vector<std::string>& arguments, RunOptions& options) {
    const CLI::App* command = app_.get_subcommand(arguments[0]);
    size_t end = 1;
    while (end < arguments.size() && arguments[end].starts_with('-') && arguments[end] != "--") {
      if (auto value = placement_value(arguments[end])) {
        options.log_placement = std::move(value);
        arguments[end] = "--log-placement";
      }
      const CLI::Option* option = command->get_option_no_throw(arguments[end]);
      end += option != nullptr && option->get_items_expected_min() > 0 ? 2 : 1;
    }
    const size_t start = end < arguments.size() && arguments[end] == "--" ? end + 1 : end;
    for (size_t index = start; index < arguments.size(); ++index)
      options.command.push_back(arguments[index]);
    arguments.resize(std::min(end, arguments.size()));
  }

  Error unknown_command(const std::string& name) const {
    std::vector<std::string> names;
    names.reserve(actions_.size());
    for (const auto& [known, action] : actions_) names.push_back(known);
    return Error("{}; the commands are {} (see `gpumem --help`)",
                 name.empty() ? "name a command" : "there is no command " + name, listed(names));
  }

  CLI::App app_{"gpumem: how much GPU memory a program uses, exact to the byte", "gpumem"};
  std::map<std::string, std::function<int()>> actions_;
  RunOptions run_;
  ReportOptions report_;
  CheckOptions check_;
  DiffOptions diff_;
  EstimateOptions estimate_;
  FitOptions fit_;
  InfoOptions info_;
  ControlOptions control_;
  TopOptions top_;
  MetricsOptions metrics_;
  DoctorOptions doctor_;
  CalibrateOptions calibrate_;
  HollowOptions hollow_;
  KernelOptions kernel_;
  std::vector<std::string> packed_;
  std::string shell_;
};

}  // namespace
}  // namespace gpumem::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the option table could throw.
int main(int count, char** arguments) {
  return gpumem::cli::CommandLine().execute({arguments + std::min(count, 1), arguments + count});
}

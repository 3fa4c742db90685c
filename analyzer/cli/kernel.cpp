// A Jupyter kernel under gpumem. Its kernel.json has `gpumem kernel --start`, which becomes Python.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "analyzer/base/strings.h"
#include "analyzer/capture/side_files.h"
#include "analyzer/cli/commands.h"
#include "analyzer/document/json.h"
#include "analyzer/launch/environment.h"
#include "analyzer/launch/helper_process.h"
#include "analyzer/launch/installation.h"
#include "analyzer/launch/output_folder.h"
#include "analyzer/launch/profile_file.h"
#include "analyzer/launch/program.h"
#include "analyzer/launch/read_backs.h"
#include "analyzer/launch/scratch.h"
#include "analyzer/launch/settings.h"
#include "analyzer/launch/simulation.h"
#include "gpumem/format/shared_counters.h"

namespace gpumem::cli {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Checks them too. Gives the places of the rules for reading back.
std::vector<std::string> export_kernel_options(const RunOptions& run) {
  for (const format::Option& option : format::kOptions)
    launch::export_option(option, run.for_shim.at(option.flag));
  launch::export_memory_growth(run.memory_growth);
  launch::export_values(run.values, run.simulate.has_value());
  if (!run.read_backs.empty() && !run.simulate) throw Error("--read-back needs --simulate");
  if (run.simulate) launch::check_simulated_gpu(*run.simulate);
  if (const std::optional<Path> folder = launch::python_package_folder())
    launch::prepend_to_variable("PYTHONPATH", *folder);
  return launch::export_read_backs(run.read_backs);
}

// By a process that is no child of the kernel's, and not in the group that Jupyter signals.
void remove_when_we_end(const Path& folder) {
  const pid_t kernel = getpid();
  const pid_t child = fork();
  if (child < 0) throw Error("cannot start a process: {}", errno_text());
  if (child > 0) {
    waitpid(child, nullptr, 0);
    return;
  }
  setsid();
  if (fork() != 0) _exit(0);
  launch::close_descriptors(0);
  while (kill(kernel, 0) == 0) sleep(1);
  std::error_code ignored;
  remove_all(folder, ignored);
  format::sweep_shared_counters();
  std::exit(0);  // not _exit: the simulator's scratch folder goes with its static owner
}

// Not `gpumem run`: a kernel has to be its server's own child, so that it ends when that does.
int start_kernel(const RunOptions& run) {
  if (run.command.empty()) throw Error("--start needs the kernel's command");
  capture::RunRecord record;
  if (const auto places = export_kernel_options(run); !places.empty()) record.read_backs = places;
  const Path program = launch::find_program(run.command[0]);
  record.command = run.command;
  if (const auto obstacle = launch::why_not_preloadable(program)) throw Error("{}", *obstacle);
  if (run.simulate) {
    launch::preload_simulator(*run.simulate);
    record.simulate = launch::simulated_name(*run.simulate);
  }
  launch::preload_shim();

  const launch::TemporaryFolder folder("gpumem_kernel");
  const auto identity = format::RunIdentity::begin(nullptr);
  launch::claim_output(folder.path(), identity, /*overwrite=*/false, [](bool) {});
  launch::export_run(folder.path(), identity);
  capture::write_run_record(folder.path(), identity.origin.view(), record);
  remove_when_we_end(folder.path());
  execv(program.c_str(), pointers_to(record.command).data());
  throw launch::cannot_run(run.command[0], errno);
}

void check_python_has(const Path& python, const std::string& module, const std::string& remedy) {
  // Statuses that a program which is no Python is unlikely to give.
  constexpr int kFound = 70;
  constexpr int kMissing = 71;
  std::vector<std::string> command{
      python, "-c",
      fmt::format("import importlib.util as u, sys; s = u.find_spec('{}'); "
                  "sys.exit({} if s and s.origin else {})",
                  module, kFound, kMissing)};
  pid_t child = 0;
  if (const int error = posix_spawn(&child, python.c_str(), nullptr, nullptr,
                                    pointers_to(command).data(), environ))
    throw Error("cannot run {}: {}", python.string(), errno_text(error));
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == W_EXITCODE(kMissing, 0))
    throw Error("{} has no {}; {}", python.string(), module, remedy);
  if (status != W_EXITCODE(kFound, 0))
    throw Error("{} is not Python 3; name one with --python", python.string());
}

std::vector<std::string> kernel_command(RunOptions run, const Path& python) {
  // The kernel starts in its notebook's folder, so a profile's file needs its whole path.
  if (run.simulate && format::variable(launch::kProfileVariable) != nullptr)
    run.simulate = absolute(Path(*run.simulate));
  std::vector<std::string> words{std::filesystem::read_symlink("/proc/self/exe"), "kernel"};
  for (const LaunchOption& option : kLaunchOptions) {
    if (const auto& value = run.*option.field) words.insert(words.end(), {option.flag, *value});
  }
  for (const auto& [flag, value] : run.for_shim) {
    if (value) words.insert(words.end(), {flag, *value});
  }
  for (const std::string& rule : run.read_backs) words.insert(words.end(), {"--read-back", rule});
  words.insert(words.end(),
               {"--start", "--", python, "-m", "ipykernel_launcher", "-f", "{connection_file}"});
  return words;
}

bool suits_kernel_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '.' || letter == '_' ||
         letter == '-';
}

// Jupyter takes these names alone, and in lower case.
std::string kernel_name(const KernelOptions& options, const std::string& card) {
  std::string name = lower_case(options.name.value_or(card.empty() ? "gpumem" : "gpumem-" + card));
  if (options.name && (!std::ranges::all_of(name, suits_kernel_name) || name[0] == '.'))
    throw Error("--name: '{}' is no kernel's name; use letters, digits, - and _", *options.name);
  std::ranges::replace_if(name, std::not_fn(suits_kernel_name), '-');
  return name;
}

Path jupyter_data_folder(const std::optional<std::string>& prefix) {
  if (prefix) return Path(*prefix) / "share/jupyter";
  if (const char* folder = format::variable("JUPYTER_DATA_DIR")) return folder;
  if (const char* folder = format::variable("XDG_DATA_HOME")) return Path(folder) / "jupyter";
  if (const char* home = format::variable("HOME")) return Path(home) / ".local/share/jupyter";
  throw Error("HOME is not set; say where the kernel goes, with --prefix");
}

}  // namespace

int kernel(const KernelOptions& options) {
  const RunOptions& run = options.run;
  if (options.starts) return start_kernel(run);
  if (!run.command.empty())
    throw Error("{} is not an option; name a Python with --python", run.command[0]);
  unsetenv(launch::kProfileVariable);
  export_kernel_options(run);
  Path python;
  try {
    // Its links stay, since a virtual environment's Python is one.
    python = absolute(launch::find_program(options.python.value_or("python3")));
  } catch (const Error& error) {
    throw Error("{}; name a Python with --python", error.what());
  }
  check_python_has(python, "ipykernel",
                   "install it: " + command_line({python, "-m", "pip", "install", "ipykernel"}));
  check_python_has(python, "gpumem", "install gpumem's wheel there too");

  const std::string card = run.simulate ? Path(*run.simulate).stem().string() : "";
  const std::string name = kernel_name(options, card);
  const Path file = jupyter_data_folder(options.prefix) / "kernels" / name / "kernel.json";
  if (exists(file) && read_text(file, kLargestDocument).find("\"--start\"") == std::string::npos)
    throw Error("{} is another kernel; choose another --name", file.parent_path().string());
  const std::string title = fmt::format("Python ({}{})", options.name.value_or("gpumem"),
                                        card.empty() ? "" : ", simulated " + card);
  create_directories(file.parent_path());
  write_output(file, json_text({{"argv", kernel_command(run, python)},
                                {"display_name", title},
                                {"language", "python"},
                                {"metadata", {{"debugger", true}}}}));
  say(fmt::format("installed the kernel {} in {}", name, file.parent_path().string()));
  say(fmt::format("choose \"{}\" for the notebook, and run %load_ext gpumem in it", title));
  return 0;
}

}  // namespace gpumem::cli

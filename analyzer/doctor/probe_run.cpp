#include "analyzer/doctor/probe_run.h"

#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <chrono>
#include <memory>
#include <thread>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/doctor/plan.h"
#include "analyzer/launch/environment.h"
#include "gpumem/format/shared_counters.h"

namespace gpumem::doctor {
namespace {

using Clock = std::chrono::steady_clock;

// The driver can take tens of seconds to start on a machine with many idle GPUs.
constexpr std::chrono::seconds kTimeLimit{90};

void clear_environment() {
  std::vector<std::string> ours;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name = split(*entry, '=')[0];
    if (name.starts_with("GPUMEM_") && !name.starts_with("GPUMEM_SIMULATE")) ours.push_back(name);
  }
  for (const std::string& name : ours) unsetenv(name.c_str());
  if (const char* present = format::variable("LD_PRELOAD")) {
    std::string list = present;
    std::ranges::replace(list, ' ', ':');
    std::vector<std::string> libraries = split(list, ':');
    std::erase_if(libraries, [](const Path& library) {
      return library.empty() || library.filename() == "libgpumem.so";
    });
    launch::set_variable("LD_PRELOAD", fmt::format("{}", fmt::join(libraries, ":")));
  }
  // Or the driver would keep the probe's compiled kernel in the user's home.
  launch::set_variable("CUDA_CACHE_DISABLE", "1");
}

// In a process group of its own, with all that it prints going to `output`.
pid_t start(const std::vector<std::string>& command, int output, const sigset_t& mask) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  const pid_t pid = fork();
  if (pid < 0) throw Error("cannot start a process: {}", errno_text());
  setpgid(pid, pid);
  if (pid != 0) return pid;
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  execv(arguments[0], arguments.data());
  say(fmt::format("cannot run {}: {}", command[0], errno_text()));
  _exit(126);
}

// Waits a little for them to go, so that none writes into the folder as we remove it. One that is
// stuck in the kernel may never go.
void kill_group(pid_t group) {
  kill(-group, SIGKILL);
  const auto deadline = Clock::now() + std::chrono::seconds(2);
  while (waitpid(-group, nullptr, WNOHANG) >= 0 && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

ProbeOutput parse(const std::string& text, const std::string& ending) {
  ProbeOutput output{{}, ending};
  for (const std::string& line : split(text, '\n')) {
    const size_t key = std::string_view(kLinePrefix).size();
    const size_t space = line.find(' ', key);
    if (line.starts_with(kLinePrefix) && space != std::string::npos) {
      output.values[line.substr(key, space - key)] = line.substr(space + 1);
    } else if (!trimmed(line).empty() && (output.values.empty() || !line.starts_with("gpumem: "))) {
      // Once the probe has spoken, lines of ours are only the summary of `gpumem run`.
      output.ending = fmt::format("{} ({})", ending, line.substr(0, 300));
    }
  }
  return output;
}

}  // namespace

std::optional<std::string> ProbeOutput::operator[](const std::string& key) const {
  const auto found = values.find(key);
  return found != values.end() ? std::optional(found->second) : std::nullopt;
}

Workspace::Workspace() {
  clear_environment();
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  sigemptyset(&endings_);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&endings_, signal);
  }
  sigprocmask(SIG_BLOCK, &endings_, &inherited_mask_);

  const char* chosen = format::variable("TMPDIR");
  temp_folder_ = chosen != nullptr ? chosen : "/tmp";
  for (const Path& parent : {temp_folder_, Path("/tmp"), Path(format::kSharedFolder), Path(".")}) {
    std::string name = parent / "gpumem-doctor-XXXXXX";
    if (mkdtemp(name.data()) != nullptr) {
      folder_ = name;
      // A probe that we kill cannot remove its own files.
      setenv("TMPDIR", absolute(folder_).c_str(), 1);
      return;
    }
    if (!temp_error_) temp_error_ = errno_text();
  }
}

Workspace::~Workspace() {
  std::error_code ignored;
  if (!folder_.empty()) remove_all(folder_, ignored);
  format::sweep_shared_counters();
  sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

const Path& Workspace::folder() const {
  if (folder_.empty()) throw Error("there is no folder to record in; set TMPDIR to one");
  return folder_;
}

ProbeOutput Workspace::run(const std::vector<std::string>& command) const {
  const std::unique_ptr<FILE, int (*)(FILE*)> output(
      fdopen(memfd_create("probe", MFD_CLOEXEC), "r"), fclose);
  if (!output) throw Error("cannot start a process: {}", errno_text());
  const pid_t pid = start(command, fileno(output.get()), inherited_mask_);

  const auto deadline = Clock::now() + kTimeLimit;
  std::string ending = fmt::format("hung for {} seconds", kTimeLimit.count());
  int signal = -1;
  while (signal < 0 && Clock::now() < deadline) {
    int status = 0;
    if (waitpid(pid, &status, WNOHANG) == pid) {
      // `gpumem run` gives 128 + the program's signal.
      const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      ending = code > 128 ? fmt::format("was killed by signal {}", code - 128)
                          : fmt::format("ended with status {}", code);
      break;
    }
    const timespec pause{0, 2'000'000};
    signal = sigtimedwait(&endings_, nullptr, &pause);
  }
  kill_group(pid);
  if (signal > 0) {
    raise(signal);  // pending again, until the destructor lets it in
    throw Interrupted();
  }
  std::string text(size_t{1} << 20, '\0');
  text.resize(std::max(pread(fileno(output.get()), text.data(), text.size(), 0), ssize_t{0}));
  return parse(text, ending);
}

}  // namespace gpumem::doctor

#include "analyzer/launch/helper_process.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <string>
#include <vector>

#include "gpumem/base/files.h"

namespace gpumem::launch {
namespace {

// `pkill gpumem` means us alone, so a helper must not answer to that name.
void take_name(std::string_view name) {
  prctl(PR_SET_NAME, name.data());
  Vec<char> arguments;
  if (read_file("/proc/self/cmdline", arguments, size_t{4} << 20) &&
      arguments.size() > name.size()) {
    std::memset(program_invocation_name, 0, arguments.size());
    name.copy(program_invocation_name, name.size());
  }
}

}  // namespace

void close_descriptors(int first, int kept) {
  std::vector<int> open;
  for_each_name("/proc/self/fd", [&](const char* name) { open.push_back(std::stoi(name)); });
  for (const int descriptor : open) {
    if (descriptor >= first && descriptor != kept) close(descriptor);
  }
}

HelperProcess::HelperProcess(const char* name, const std::function<void()>& work, int kept) {
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(0);
  try {
    take_name(name);
    close_descriptors(0, kept);
    // Or what a library prints would land in the next file that is opened.
    for (int stream = 0; stream <= STDERR_FILENO; ++stream) open("/dev/null", O_RDWR);
    work();
  } catch (const std::exception&) {
    _exit(1);
  }
  _exit(0);
}

HelperProcess::~HelperProcess() {
  // Once it has been reaped, its PID may be another's.
  const auto lives = [&] { return waitpid(pid_, nullptr, WNOHANG) == 0; };
  if (pid_ < 0 || !lives()) return;
  kill(pid_, SIGKILL);
  for (int attempt = 0; attempt < 200 && lives(); ++attempt) usleep(250);
}

}  // namespace gpumem::launch

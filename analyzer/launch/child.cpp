#include "analyzer/launch/child.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "analyzer/capture/leftovers.h"
#include "analyzer/launch/family.h"
#include "analyzer/launch/lookout.h"
#include "analyzer/launch/program.h"
#include "analyzer/launch/signal_witness.h"
#include "gpumem/base/files.h"

namespace gpumem::launch {
namespace {

// While this lives, every signal waits for us to fetch it.
class HeldSignals {
 public:
  HeldSignals() {
    sigfillset(&all_);
    sigprocmask(SIG_BLOCK, &all_, &inherited_mask_);
    // If it is ignored, the kernel discards the program's status.
    inherited_child_action_ = std::signal(SIGCHLD, SIG_DFL);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() {
    // What is still waiting was meant for the program, and must not cost us its report.
    const timespec no_wait{};
    while (sigtimedwait(&all_, nullptr, &no_wait) > 0) continue;
    restore();
  }

  void restore() const {
    std::signal(SIGCHLD, inherited_child_action_);
    sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
  }

  // Nothing if none came in time, or if we were stopped meanwhile.
  std::optional<siginfo_t> next(Seconds patience) const {
    const int64_t nanoseconds = std::chrono::ceil<std::chrono::nanoseconds>(patience).count();
    const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    siginfo_t signal{};
    if (sigtimedwait(&all_, &signal, &limit) < 0) return std::nullopt;
    return signal;
  }

 private:
  sigset_t all_{};
  sigset_t inherited_mask_{};
  sighandler_t inherited_child_action_;
};

pid_t start(const Path& program, const std::vector<std::string>& arguments,
            const HeldSignals& signals) {
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments)
    pointers.push_back(const_cast<char*>(argument.c_str()));
  pointers.push_back(nullptr);

  int failure[2];
  if (pipe2(failure, O_CLOEXEC) != 0) throw Error("cannot start a process: {}", errno_text());
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) throw Error("cannot start a process: {}", errno_text());
  if (pid == 0) {
    // SIGKILL is the one signal that we cannot pass on ourselves.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) raise(SIGKILL);
    signals.restore();
    execvp(program.c_str(), pointers.data());
    const int error = errno;
    _exit(write(failure[1], &error, sizeof error) > 0 ? 0 : 126);
  }
  close(failure[1]);
  int error = 0;
  const bool failed = read(failure[0], &error, sizeof error) > 0;
  close(failure[0]);
  if (!failed) return pid;
  waitpid(pid, nullptr, 0);
  throw cannot_run(arguments[0], error);
}

void release_descriptors() {
  close_descriptors(STDERR_FILENO + 1);
  const int null = open("/dev/null", O_RDWR);
  if (null < 0) return;
  dup2(null, STDIN_FILENO);
  dup2(null, STDOUT_FILENO);
  if (null > STDERR_FILENO) close(null);
}

bool is_job_control(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

// The shell is waiting for us, not for the program, to stop.
void stop_too(int signal) {
  sigset_t set;
  sigpending(&set);
  if (sigismember(&set, SIGCONT) == 1) return;
  sigemptyset(&set);
  sigaddset(&set, signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

// The program's own process, until it has been waited for.
class Child {
 public:
  explicit Child(pid_t pid) : pid_(pid) {}

  void pass_on(const siginfo_t& received, const SignalWitness& witness) {
    const int signal = received.si_signo;
    if (signal == SIGCHLD || exit_) return;
    if (is_job_control(signal) || signal == SIGCONT) asked_to_stop_ = signal != SIGCONT;
    const bool reached_it = witness.also_received(signal) && getpgid(pid_) == getpgrp();
    const bool from_it = received.si_code <= 0 && received.si_pid == pid_;
    if (!reached_it && !from_it) kill(pid_, signal);
  }

  // Reaps the orphans that came to us too.
  void collect(bool follow_stops) {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      if (pid != pid_ || exit_) continue;
      if (WIFEXITED(status)) {
        exit_ = {WEXITSTATUS(status), std::nullopt};
      } else if (WIFSIGNALED(status)) {
        exit_ = {std::nullopt, WTERMSIG(status)};
      } else if (follow_stops) {
        follow_stop(WSTOPSIG(status));
      }
    }
  }

  const std::optional<report::Exit>& exit() const { return exit_; }

 private:
  // A plain SIGSTOP, as from a debugger, is not followed by a SIGCONT for us.
  void follow_stop(int signal) const {
    if (is_job_control(signal)) {
      stop_too(signal);
    } else if (asked_to_stop_) {
      stop_too(SIGTSTP);
    }
  }

  pid_t pid_;
  bool asked_to_stop_ = false;
  std::optional<report::Exit> exit_;
};

bool is_interruption(const std::optional<siginfo_t>& signal) {
  return signal && signal->si_signo != SIGCHLD && signal->si_signo != SIGWINCH;
}

// One that ends while we look may have started another, which we did not see.
std::vector<capture::LeftoverRecord> find_leftovers(const Family& family, Child& child) {
  constexpr int kMostLooks = 100;
  std::vector<capture::LeftoverRecord> found;
  siginfo_t ended{};
  for (int look = 0; look < kMostLooks && found.empty(); ++look) {
    child.collect(false);
    for (const Family::Member& member : family.members()) {
      if (auto leftover = capture::leftover_of(member.pid)) found.push_back(std::move(*leftover));
    }
    ended.si_pid = 0;
    if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0) break;
  }
  return found;
}

std::vector<capture::LeftoverRecord> await_leftovers(const Family& family, Child& child,
                                                     const HeldSignals& signals,
                                                     const Grace& grace) {
  constexpr Seconds kPause{0.05};
  const auto deadline = std::chrono::steady_clock::now() + grace.time;
  const auto is_expected = [&](const capture::LeftoverRecord& leftover) {
    return grace.expected.may_be_left(leftover.command);
  };
  for (;;) {
    std::vector<capture::LeftoverRecord> found = find_leftovers(family, child);
    if (std::ranges::all_of(found, is_expected) || std::chrono::steady_clock::now() >= deadline ||
        is_interruption(signals.next(kPause))) {
      return found;
    }
  }
}

uint64_t monotonic_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Ending run_child(const Path& program, const std::vector<std::string>& arguments,
                 bool keep_descriptors, Stopper& stopper, const Sampling& sampling,
                 const Grace& grace) {
  const HeldSignals signals;
  Family family;
  Lookout lookout;
  const pid_t pid = start(program, arguments, signals);
  if (!keep_descriptors) release_descriptors();
  const SignalWitness witness;
  const HelperProcess sampler("nvml-sampler", [&] { sample_nvml(sampling); });
  family.begin(pid, {witness.pid(), sampler.pid()});
  stopper.begin(pid, {witness.pid(), sampler.pid()});

  Child child(pid);
  Ending ending;
  bool interrupted = false;
  for (bool over = false; !over;) {
    const std::optional<siginfo_t> signal =
        signals.next(std::min(stopper.patience().value_or(Lookout::kInterval), Lookout::kInterval));
    lookout.look(family);
    interrupted = child.exit() && is_interruption(signal);
    if (signal) child.pass_on(*signal, witness);
    child.collect(!stopper.reason());
    const std::optional<report::Exit>& exit = child.exit();
    const uint64_t now = monotonic_now();
    over = (exit && !stopper.reason() &&
            (exit->code != 0 || interrupted || !stopper.has_work_left())) ||
           stopper.advance();
    if (stopper.reason() && !ending.stopped_at) ending.stopped_at = now;
  }
  ending.unseen = lookout.problem();
  ending.used_outside_ray = lookout.ray().saw_outside_cluster();
  ending.exit = child.exit().value_or(report::Exit{});
  if (!stopper.reason() && ending.exit.code == 0) {
    ending.leftovers = await_leftovers(family, child, signals,
                                       {interrupted ? Seconds(0) : grace.time, grace.expected});
  }
  return ending;
}

}  // namespace gpumem::launch

// Starts the ranks of a world, and sees what became of them.
#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <fstream>
#include <map>
#include <set>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/launch/environment.h"
#include "analyzer/launch/family.h"
#include "analyzer/launch/program.h"
#include "analyzer/launch/world.h"
#include "analyzer/render/world_text.h"

namespace gpumem::launch {
namespace {

std::string exported(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw Error("{} is not set; use gpumem run --world-size", name);
  return value;
}

uint64_t exported_number(const char* name) {
  return std::max<uint64_t>(1, whole_number(exported(name)).value_or(1));
}

Path world_folder() { return exported("GPUMEM_WORLD_FOLDER"); }

// Ranks of different hosts would meet on one card here, so the later one gets a free card.
std::map<uint64_t, uint64_t> cards_of(const std::vector<uint64_t>& ranks, uint64_t per_host) {
  std::map<uint64_t, uint64_t> cards;
  std::set<uint64_t> taken;
  for (const uint64_t rank : ranks) {
    if (taken.insert(rank % per_host).second) cards[rank] = rank % per_host;
  }
  uint64_t spare = 0;
  for (const uint64_t rank : ranks) {
    while (!cards.contains(rank)) {
      if (taken.insert(spare).second) cards[rank] = spare;
      ++spare;
    }
  }
  return cards;
}

// What torchrun would set.
void export_rank(uint64_t rank, const std::vector<uint64_t>& ranks) {
  const uint64_t size = exported_number("GPUMEM_WORLD_SIZE");
  const uint64_t per_host = exported_number("GPUMEM_WORLD_PER_HOST");
  const uint64_t all_cards = std::max<uint64_t>(per_host, ranks.size());
  const uint64_t local = rank % per_host;
  const uint64_t card = cards_of(ranks, per_host).at(rank);
  std::vector<uint64_t> visible(per_host);
  for (uint64_t i = 0; i < per_host; ++i) visible[i] = (all_cards + card - local + i) % all_cards;
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "GPUMEM_WORLD_CARDS"})
    set_variable(name, fmt::format("{}", fmt::join(visible, ",")));
  const std::pair<const char*, uint64_t> numbers[] = {
      {"GPUMEM_WORLD_RANK", rank},
      {"RANK", rank},
      {"ROLE_RANK", rank},
      {"WORLD_SIZE", size},
      {"ROLE_WORLD_SIZE", size},
      {"LOCAL_RANK", local},
      {"LOCAL_WORLD_SIZE", std::min(per_host, size - (rank - local))},
      {"GROUP_RANK", rank / per_host},
      {"GROUP_WORLD_SIZE", (size + per_host - 1) / per_host},
      {"MASTER_PORT", 29500},
      {"TORCHELASTIC_RESTART_COUNT", 0},
      {"TORCHELASTIC_MAX_RESTARTS", 0}};
  for (const auto& [name, number] : numbers) set_variable(name, std::to_string(number));
  set_variable("MASTER_ADDR", "127.0.0.1");
  set_variable("TORCHELASTIC_RUN_ID", "none");
}

pid_t start_rank(uint64_t rank, const std::vector<uint64_t>& ranks, char* const* arguments,
                 const sigset_t& mask) {
  export_rank(rank, ranks);
  const pid_t pid = fork();
  if (pid < 0) throw Error("cannot start a process: {}", errno_text());
  if (pid > 0) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  execvp(arguments[0], arguments);
  say(cannot_run(arguments[0], errno).what());
  _exit(126);
}

// With all that they have started.
void end_ranks(const Family& family) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  for (const Family::Member& member : family.members()) kill(member.pid, SIGTERM);
  for (pid_t ended = 0; (ended = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    if (ended == 0) usleep(20'000);
    if (std::chrono::steady_clock::now() < deadline) continue;
    for (const Family::Member& member : family.members()) kill(member.pid, SIGKILL);
  }
}

}  // namespace

void prepare_ranks(const report::World& world, Path& program, std::vector<std::string>& command) {
  const Path folder = Path(exported("GPUMEM_SCRATCH")) / "world";
  create_directory(folder);
  set_variable("GPUMEM_WORLD_FOLDER", folder);
  if (world.ranks.size() == 1) return export_rank(world.ranks[0], world.ranks);
  program = std::filesystem::read_symlink("/proc/self/exe");
  command.insert(command.begin(), {"gpumem", "--start-ranks"});
}

void conclude_world(report::World& world, bool succeeded, std::vector<std::string>& problems) {
  std::set<uint64_t> others;
  for (const auto& entry : std::filesystem::directory_iterator(world_folder())) {
    const std::vector<std::string> parts = split(entry.path().filename().string(), '-');
    if (parts.size() != 2 || parts[0] != "differs") continue;
    const std::optional<uint64_t> rank = whole_number(parts[1]);
    if (rank && std::ranges::count(world.ranks, *rank) == 0) others.insert(*rank);
  }
  world.others.assign(others.begin(), others.end());
  std::vector<uint64_t> apart = world.ranks;
  std::erase_if(
      apart, [](uint64_t rank) { return exists(world_folder() / fmt::format("joined-{}", rank)); });
  if (apart.empty() || !succeeded || world.size == 1) return;
  problems.push_back(
      fmt::format("{} never joined the job of --world-size {}, through torch.distributed or NCCL, "
                  "so these are the figures of a program that runs alone",
                  render::rank_words(apart), world.size));
}

int start_ranks(std::vector<std::string> command) {
  std::vector<uint64_t> ranks;
  for (const std::string& word : split(exported("GPUMEM_WORLD_RANKS"), ','))
    ranks.push_back(whole_number(word).value_or(0));
  if (command.empty()) throw Error("name a program");
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) sigaddset(&awaited, number);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &before);
  const Family family;
  std::map<pid_t, uint64_t> running;
  for (const uint64_t rank : ranks)
    running[start_rank(rank, ranks, arguments.data(), before)] = rank;

  int result = 0;
  while (!running.empty() && result == 0) {
    const int number = sigwaitinfo(&awaited, nullptr);
    if (number > 0 && number != SIGCHLD) result = 128 + number;
    int status = 0;
    for (pid_t pid = 0; result == 0 && (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto ended = running.extract(pid);
      if (ended.empty()) continue;
      std::ofstream(world_folder() / fmt::format("ended-{}", ended.mapped())).close();
      result = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
  }
  if (result != 0) end_ranks(family);
  return result;
}

}  // namespace gpumem::launch

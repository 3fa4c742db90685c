#include "sim/libraries/nccl_world.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <numeric>

#include "sim/libraries/library.h"
#include "sim/private_calls.h"

namespace sim::libraries {
namespace {

thread_local std::vector<int> expected_members;
thread_local int expected_peer = -1;

std::string world_variable(const std::string& name) {
  const char* value = std::getenv(("GPUMEM_WORLD_" + name).c_str());
  return value ? value : "";
}

int world_number(const std::string& name) {
  return static_cast<int>(std::strtol(world_variable(name).c_str(), nullptr, 10));
}

std::string world_file(const char* kind, int number) {
  return world_variable("FOLDER") + "/" + kind + "-" + std::to_string(number);
}

[[noreturn]] void refuse_world(const char* problem) {
  gpumem_sim_note(Note::problem, problem);
  fail(Outcome::unsupported);
}

}  // namespace

bool is_partial_world() { return !world_variable("FOLDER").empty(); }

bool runs(int job_rank) {
  return !is_partial_world() ||
         ("," + world_variable("RANKS") + ",").find("," + std::to_string(job_rank) + ",") !=
             std::string::npos;
}

bool has_ended(int job_rank) {
  return is_partial_world() && access(world_file("ended", job_rank).c_str(), F_OK) == 0;
}

int host_of(int job_rank) {
  return is_partial_world() ? job_rank / std::max(1, world_number("PER_HOST")) : 0;
}

std::vector<int> members_of_new(int rank, int ranks) {
  std::vector<int> members(ranks);
  std::iota(members.begin(), members.end(), 0);
  if (!is_partial_world()) return members;
  const int own = world_number("RANK");
  if (std::ssize(expected_members) == ranks && expected_members[rank] == own)
    return expected_members;
  if (ranks == 2 && expected_peer >= 0)
    return rank == 0 ? std::vector{own, expected_peer} : std::vector{expected_peer, own};
  if (rank > own || own - rank + ranks > world_number("SIZE")) {
    refuse_world(
        "the program made an NCCL communicator whose ranks are not those of --world-size; each "
        "process has to be one rank, and take its number from RANK");
  }
  if (ranks > 1 && ranks < world_number("SIZE"))
    add_caveat("The ranks of an NCCL communicator were taken to be neighbours in the job.");
  std::iota(members.begin(), members.end(), own - rank);
  return members;
}

std::vector<int> members_of_split() {
  if (std::ranges::count(expected_members, world_number("RANK")) == 1) return expected_members;
  refuse_world(
      "the program split an NCCL communicator itself, and which of the ranks that did not run "
      "would join it is unknown");
}

std::string name_of_new(const std::vector<int>& members) {
  static std::mutex mutex;
  static std::map<std::vector<int>, int> made;
  const std::lock_guard lock(mutex);
  std::string name = world_variable("FOLDER") + "/" + std::to_string(++made[members]);
  for (const int member : members) name += "," + std::to_string(member);
  return name;
}

void note_joined() {
  const int own = world_number("RANK");
  std::ofstream(world_file("joined", own)).close();
  int bus = 0;
  check(DRIVER(cuDeviceGetAttribute)(&bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, use_device()));
  std::error_code error;
  std::filesystem::create_symlink(std::to_string(own), world_file("card", bus), error);
  if (error &&
      std::filesystem::read_symlink(world_file("card", bus), error) != std::to_string(own)) {
    gpumem_sim_note(Note::problem,
                    "two ranks used the same card, so their figures are added up; if the program "
                    "sets CUDA_VISIBLE_DEVICES itself, give --rank one rank at a time");
  }
}

}  // namespace sim::libraries

extern "C" void gpumem_nccl_expect(const int* members, int count, int peer) {
  sim::libraries::attempt([&] {
    sim::libraries::expected_members.assign(members, members + count);
    sim::libraries::expected_peer = peer;
  });
}

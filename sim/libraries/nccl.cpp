// NCCL: communicators and groups.
#include "sim/libraries/nccl.h"

#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/libraries/nccl_world.h"

namespace sim::libraries {
namespace {

constexpr int no_color = -1;

struct UniqueId {
  uint64_t token;
  char host[120];
};

// How every version of ncclConfig_t begins.
struct CommConfig {
  size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
  int cluster_size;
  int min_ctas;
  int max_ctas;
};

ChannelLimits limits_in(const CommConfig* config) {
  if (!config || config->size < sizeof *config) return {};
  return {config->min_ctas, config->max_ctas};
}

thread_local int group_depth = 0;
thread_local std::vector<Exchange>* group = nullptr;

UniqueId new_id() {
  UniqueId id{};
  if (getrandom(&id.token, sizeof id.token, 0) < 0) fail(Outcome::peer_failed);
  gethostname(id.host, sizeof id.host - 1);
  return id;
}

std::string name_for(uint64_t token) { return "gpumem-nccl-" + std::to_string(token); }

std::string name_for(const UniqueId& id) {
  if (is_partial_world()) return "";
  if (std::strncmp(id.host, new_id().host, sizeof id.host) != 0) {
    unimplemented("an NCCL communicator over several hosts");
    fail(Outcome::unsupported);
  }
  return name_for(id.token);
}

// On the current device.
Comm start(std::string name, int rank, std::vector<int> members, ChannelLimits limits) {
  const Comm comm = std::make_shared<Communicator>();
  comm->name = std::move(name);
  comm->rank = rank;
  comm->ranks = static_cast<int>(members.size());
  comm->device = use_device();
  check(DRIVER(cuCtxGetCurrent)(&comm->context));
  if (is_partial_world()) {
    comm->name = name_for(std::hash<std::string>()(name_of_new(members)));
    note_joined();
  }
  std::vector<int> hosts;
  for (int peer = 0; peer < comm->ranks; ++peer) {
    hosts.push_back(host_of(members[peer]));
    if (runs(members[peer])) comm->running.push_back(peer);
  }
  comm->members = std::move(members);
  comm->memory.emplace(std::move(hosts), rank, limits);
  comm->links = std::make_unique<Links>(comm->name, comm->link_of(rank),
                                        static_cast<int>(comm->running.size()));
  return comm;
}

// No rank goes on, and perhaps ends, before all have reached it.
Exchange meeting(const Comm& comm) {
  return {[comm] {
            comm->links->connect(
                [&](int link) { return has_ended(comm->members[comm->running[link]]); });
          },
          [comm] {
            for (const int peer : comm->running) comm->links->receive(comm->link_of(peer));
          }};
}

void join_as(Comm** result, const Comm& comm) {
  submit(meeting(comm));
  *result = new Comm(comm);
}

void join(Comm** result, std::string name, int rank, int ranks, ChannelLimits limits) {
  require(result && rank >= 0 && rank < ranks);
  join_as(result, start(std::move(name), rank, members_of_new(rank, ranks), limits));
}

void split_in_partial_world(const Communicator& parent, int color, Comm** result,
                            ChannelLimits limits) {
  *result = nullptr;
  if (color == no_color) return;
  const std::vector<int> members = members_of_split();
  const auto rank = std::ranges::find(members, parent.members[parent.rank]) - members.begin();
  const InContext in_context(parent.context);
  join_as(result, start("", static_cast<int>(rank), members, limits));
}

struct Choice {
  int color;
  int key;
};

void finish_split(Communicator& parent, Choice own, Comm** result, ChannelLimits limits) {
  std::vector<std::pair<int, int>> members;
  for (int peer = 0; peer < parent.ranks; ++peer) {
    Choice choice{};
    parent.links->receive(peer).copy(reinterpret_cast<char*>(&choice), sizeof choice);
    if (choice.color == own.color) members.emplace_back(choice.key, peer);
  }
  const std::string path =
      parent.name + "/" + std::to_string(++parent.splits) + "/" + std::to_string(own.color);
  *result = nullptr;
  if (own.color == no_color) return;
  const auto before = [&](auto member) { return member < std::pair(own.key, parent.rank); };
  const InContext in_context(parent.context);
  join(result, name_for(std::hash<std::string>()(path)),
       static_cast<int>(std::ranges::count_if(members, before)), static_cast<int>(members.size()),
       limits);
}

void start_group() {
  if (!group) group = new std::vector<Exchange>;
  ++group_depth;
}

void end_group() {
  require(group_depth > 0);
  if (group_depth > 1) {
    --group_depth;
    return;
  }
  // A split submits more as it finishes.
  const Outcome outcome = attempt([] {
    while (!group->empty()) {
      const std::vector<Exchange> exchanges = std::exchange(*group, {});
      for (const Exchange& exchange : exchanges) exchange.send();
      for (const Exchange& exchange : exchanges) exchange.receive();
    }
  });
  group_depth = 0;
  delete std::exchange(group, nullptr);
  if (outcome != Outcome::success) fail(outcome);
}

}  // namespace

InContext::InContext(CUcontext context) { check(DRIVER(cuCtxPushCurrent)(context)); }

InContext::~InContext() {
  CUcontext popped = nullptr;
  attempt([&] { DRIVER(cuCtxPopCurrent)(&popped); });
}

int nccl_status(Outcome outcome) {
  switch (outcome) {
    case Outcome::success: return 0;
    case Outcome::bad_argument: return 4;
    case Outcome::unsupported: return 5;
    case Outcome::peer_failed: return 6;
    default: return 1;
  }
}

void submit(Exchange exchange) {
  if (group_depth > 0) return group->push_back(std::move(exchange));
  exchange.send();
  exchange.receive();
}

extern "C" {

int ncclGroupStart() { return nccl(start_group); }

int ncclGroupEnd() { return nccl(end_group); }

int ncclGetUniqueId(UniqueId* id) {
  return nccl([&] { deref(id) = new_id(); });
}

int ncclCommInitRankConfig(Comm** comm, int ranks, UniqueId id, int rank,
                           const CommConfig* config) {
  return nccl([&] { join(comm, name_for(id), rank, ranks, limits_in(config)); });
}

int ncclCommInitRank(Comm** comm, int ranks, UniqueId id, int rank) {
  return ncclCommInitRankConfig(comm, ranks, id, rank, nullptr);
}

int ncclCommInitRankScalable(Comm** comm, int ranks, int rank, int, const UniqueId* ids,
                             const CommConfig* config) {
  return nccl([&] { join(comm, name_for(deref(ids)), rank, ranks, limits_in(config)); });
}

int ncclCommInitAll(Comm** comms, int ranks, const int* devices) {
  return nccl([&] {
    require(comms && ranks > 0);
    const std::string name = name_for(new_id());
    check(DRIVER(cuInit)(0));
    std::vector<Comm> made;
    for (int rank = 0; rank < ranks; ++rank) {
      CUcontext context = nullptr;
      check(DRIVER(cuDevicePrimaryCtxRetain)(&context, devices ? devices[rank] : rank));
      const InContext in_context(context);
      made.push_back(start(name, rank, members_of_new(rank, ranks), {}));
    }
    start_group();
    for (const Comm& comm : made) submit(meeting(comm));
    end_group();
    for (const Comm& comm : made) comms[comm->rank] = new Comm(comm);
  });
}

int ncclCommSplit(Comm* comm, int color, int key, Comm** result, const CommConfig* config) {
  return nccl([&] {
    require(result != nullptr);
    const ChannelLimits limits = limits_in(config);
    if (is_partial_world()) return split_in_partial_world(*deref(comm), color, result, limits);
    const Choice own{color, key};
    submit({[own, parent = deref(comm)] {
              const std::string message(reinterpret_cast<const char*>(&own), sizeof own);
              for (int peer = 0; peer < parent->ranks; ++peer) parent->links->send(peer, message);
            },
            [own, result, limits, parent = *comm] { finish_split(*parent, own, result, limits); }});
  });
}

int ncclCommDestroy(Comm* comm) {
  if (comm) (*comm)->links->close();
  delete comm;
  return 0;
}

int ncclCommAbort(Comm* comm) { return ncclCommDestroy(comm); }

// Every call is over when it returns.
int ncclCommGetAsyncError(Comm*, int* error) {
  return nccl([&] { deref(error) = 0; });
}

int ncclCommCount(Comm* comm, int* ranks) {
  return nccl([&] { deref(ranks) = deref(comm)->ranks; });
}

int ncclCommUserRank(Comm* comm, int* rank) {
  return nccl([&] { deref(rank) = deref(comm)->rank; });
}

int ncclCommCuDevice(Comm* comm, int* device) {
  return nccl([&] { deref(device) = deref(comm)->device; });
}

int ncclCommRegister(Comm*, void* buffer, size_t, void** handle) {
  return nccl([&] { deref(handle) = buffer; });
}

int ncclRedOpCreatePreMulSum(int* op) {
  return nccl([&] { deref(op) = scaled_sum; });
}

int ncclMemAlloc(CUdeviceptr* pointer, size_t size) {
  return nccl([&] {
    use_device();
    check(DRIVER(cuMemAlloc)(pointer, size));
  });
}

int ncclMemFree(CUdeviceptr pointer) {
  return nccl([&] { check(pointer ? DRIVER(cuMemFree)(pointer) : CUDA_SUCCESS); });
}

}  // extern "C"
}  // namespace sim::libraries

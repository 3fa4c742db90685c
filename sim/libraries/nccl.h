// What the parts of the stand-in for NCCL share.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>

#include "sim/libraries/library.h"
#include "sim/libraries/nccl_links.h"
#include "sim/libraries/nccl_memory.h"

namespace sim::libraries {

// The boundary of an exported function: it gives NCCL's own number for how the call ended.
int nccl_status(Outcome outcome);
int nccl(auto body) { return nccl_status(attempt(body)); }

struct Communicator {
  std::string name;
  int rank = 0;
  int ranks = 0;
  CUdevice device = 0;
  CUcontext context = nullptr;
  int splits = 0;
  // Under --world-size only some ranks run, and the links join those.
  std::vector<int> members;  // each rank's number in the job
  std::vector<int> running;
  std::unique_ptr<Links> links;
  std::optional<NcclMemory> memory;
  // This rank's last small message to itself, which answers a receive from a rank that does not
  // run.
  std::string sent_to_itself;

  bool is_running(int peer) const { return std::ranges::binary_search(running, peer); }
  // The link of the peer, or of the rank that answers for it: the nearest below, or else the first.
  int link_of(int peer) const {
    return std::max(
        0, static_cast<int>(std::ranges::upper_bound(running, peer) - running.begin()) - 1);
  }
};

// What the program holds. A call shares it, since another thread may abort the communicator.
using Comm = std::shared_ptr<Communicator>;

// A communicator's calls are on its own device, whichever is current.
struct InContext {
  explicit InContext(CUcontext context);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();
};

// One rank's part in a call. In a group, all calls send before any receives, so one thread can act
// for several ranks.
struct Exchange {
  std::function<void()> send;
  std::function<void()> receive;
};

// Does it now, or at the end of the thread's group.
void submit(Exchange exchange);

// Of an ncclDataType_t.
size_t nccl_element_bytes(int type);
bool nccl_is_integer(int type);

// Combines one buffer from each rank. Nothing for a type or an operator that is not computed.
std::optional<std::string> reduce(const std::vector<std::string_view>& buffers, int type, int op);

// What ncclRedOpCreatePreMulSum gives.
inline constexpr int scaled_sum = 5;

}  // namespace sim::libraries

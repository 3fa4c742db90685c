// What NCCL would choose for a communicator: its channels, and the size of each kind of buffer.
// docs/nccl.md has the rules, and the file of NCCL's source that each comes from.
#pragma once

#include <cstddef>

namespace sim::libraries {

// A rank's communicator as the machines see it.
struct Topology {
  int ranks;
  int local_ranks;  // on this host
  int local_rank;
  int hosts;
};

// From an ncclConfig_t. What the program left open is not positive.
struct ChannelLimits {
  int least = 0;
  int most = 0;
};

struct BufferPlan {
  bool connects_on_first_use;
  int channels;           // of rings and trees
  int channels_per_peer;  // of sends and receives
  // The ends of a connection to a card of this host, and either end of one over the network.
  size_t sending_end;
  size_t receiving_end;
  size_t network_end;
  size_t shared;  // by all sends over the network; all receives share as much again
  size_t nvls;
  // The stack that each thread of a kernel needs.
  size_t collective_stack;
  size_t send_stack;
};

// For the current device, the NCCL that the program has loaded, and its variables.
BufferPlan plan_buffers(const Topology& topology, ChannelLimits limits);

// Whether NCCL_ALGO allows it. The name is in lower case.
bool may_use_algorithm(const char* name);

}  // namespace sim::libraries

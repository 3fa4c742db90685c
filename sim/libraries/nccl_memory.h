// The device memory of one rank's communicator. It grows as connections are made, and is all given
// back at the end.
#pragma once

#include <deque>
#include <mutex>
#include <set>
#include <vector>

#include "sim/libraries/library.h"
#include "sim/libraries/nccl_plan.h"

namespace sim::libraries {

// Each function allocates on the current device.
class NcclMemory {
 public:
  // `hosts` has that of each rank.
  NcclMemory(std::vector<int> hosts, int rank, ChannelLimits limits);

  void before_collective();
  void before_all_reduce(size_t bytes);
  void before_send(int peer) { connect_peer(peer, true); }
  void before_receive(int peer) { connect_peer(peer, false); }

 private:
  enum class Part { ring, tree, nvls, network_receives };

  void take(size_t bytes);
  void grow_stacks(size_t size) const;
  void connect(Part part);
  void connect_peer(int peer, bool sends);
  size_t bytes_of(Part part) const;
  size_t tree_bytes() const;

  std::vector<int> hosts_;
  int rank_;
  Topology topology_;
  BufferPlan plan_;

  std::mutex mutex_;
  std::set<Part> parts_;
  std::set<std::pair<int, bool>> peers_;
  std::deque<DeviceBuffer> buffers_;
};

}  // namespace sim::libraries

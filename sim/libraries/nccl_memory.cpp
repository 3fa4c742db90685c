#include "sim/libraries/nccl_memory.h"

#include <algorithm>

namespace sim::libraries {
namespace {

// NCCL picks an algorithm by estimating its time. Below this, latency is taken to decide.
constexpr size_t large_reduction = MiB;

Topology topology_of(const std::vector<int>& hosts, int rank) {
  return {static_cast<int>(hosts.size()), static_cast<int>(std::ranges::count(hosts, hosts[rank])),
          static_cast<int>(std::count(hosts.begin(), hosts.begin() + rank, hosts[rank])),
          static_cast<int>(std::set(hosts.begin(), hosts.end()).size())};
}

}  // namespace

NcclMemory::NcclMemory(std::vector<int> hosts, int rank, ChannelLimits limits)
    : hosts_(std::move(hosts)),
      rank_(rank),
      topology_(topology_of(hosts_, rank)),
      plan_(plan_buffers(topology_, limits)) {
  add_caveat("NCCL's buffers were sized by the rules in its source, for the card's usual server.");
  // NCCL makes this one even if there is no network, and no other rank.
  take(plan_.shared);
  if (plan_.connects_on_first_use) return;
  for (const Part part : {Part::ring, Part::tree, Part::nvls}) connect(part);
}

void NcclMemory::before_collective() {
  connect(Part::ring);
  grow_stacks(plan_.collective_stack);
}

void NcclMemory::before_all_reduce(size_t bytes) {
  const bool is_large = bytes >= large_reduction;
  const bool has_ring = may_use_algorithm("ring");
  const bool by_tree = may_use_algorithm("tree") && (topology_.hosts > 1 || !has_ring);
  if (by_tree) connect(Part::tree);
  if (has_ring && (is_large || !by_tree)) connect(Part::ring);
  if ((is_large || !has_ring) && (may_use_algorithm("nvls") || may_use_algorithm("nvlstree")))
    connect(Part::nvls);
  grow_stacks(plan_.collective_stack);
}

// As the driver does when it launches a kernel that needs more. One rank alone only copies.
void NcclMemory::grow_stacks(size_t size) const {
  size_t now = 0;
  check(DRIVER(cuCtxGetLimit)(&now, CU_LIMIT_STACK_SIZE));
  if (topology_.ranks > 1 && now < size) check(DRIVER(cuCtxSetLimit)(CU_LIMIT_STACK_SIZE, size));
}

// A first use may come while a graph is being captured.
void NcclMemory::take(size_t bytes) {
  if (bytes == 0) return;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  check(DRIVER(cuThreadExchangeStreamCaptureMode)(&mode));
  const Outcome outcome = attempt([&] { buffers_.emplace_back(bytes); });
  check(DRIVER(cuThreadExchangeStreamCaptureMode)(&mode));
  if (outcome != Outcome::success) fail(outcome);
}

void NcclMemory::connect(Part part) {
  const std::lock_guard lock(mutex_);
  if (topology_.ranks == 1 || parts_.contains(part)) return;
  take(bytes_of(part));
  parts_.insert(part);
}

void NcclMemory::connect_peer(int peer, bool sends) {
  if (peer == rank_) return;
  grow_stacks(plan_.send_stack);
  if (hosts_[peer] != hosts_[rank_]) return sends ? void() : connect(Part::network_receives);
  const std::lock_guard lock(mutex_);
  if (peers_.contains({peer, sends})) return;
  take(plan_.channels_per_peer * (sends ? plan_.sending_end : plan_.receiving_end));
  peers_.emplace(peer, sends);
}

// Within a host a tree is a chain beside the ring, and adds only the way back. Between hosts, a
// host has a parent and two children in one of the two trees, and only a parent in the other.
size_t NcclMemory::tree_bytes() const {
  const size_t channels = plan_.channels;
  const size_t local = topology_.local_ranks;
  if (topology_.hosts > 1) {
    const size_t neighbours = std::min(topology_.hosts - 1, 2);
    return channels * (local - 1) / local * (plan_.sending_end + plan_.receiving_end) +
           channels * neighbours * 2 * plan_.network_end / local;
  }
  if (local == 2) return 0;
  return channels * ((topology_.local_rank > 0 ? plan_.sending_end : 0) +
                     (topology_.local_rank + 1 < topology_.local_ranks ? plan_.receiving_end : 0));
}

size_t NcclMemory::bytes_of(Part part) const {
  // A host's ranks take turns at being where a ring enters and leaves it.
  const size_t crossing = topology_.hosts > 1 ? plan_.channels / topology_.local_ranks : 0;
  switch (part) {
    case Part::ring:
      return (plan_.channels - crossing) * (plan_.sending_end + plan_.receiving_end) +
             crossing * 2 * plan_.network_end;
    case Part::tree: return tree_bytes();
    case Part::nvls: return plan_.nvls;
    case Part::network_receives: return plan_.network_end > 0 ? plan_.shared : 0;
  }
  return 0;
}

}  // namespace sim::libraries

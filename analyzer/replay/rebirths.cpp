#include "analyzer/replay/rebirths.h"

#include <algorithm>

namespace gpumem::replay {
namespace {

using format::BlockDigest;
using format::EventType;

class Rebirths {
 public:
  void add(uint64_t time, EventType type, auto subject, uint64_t size = 0, uint64_t address = 0) {
    events_.push_back({type, static_cast<format::SiteId>(subject), time, size, address});
  }

  void add_origin(uint64_t time, const BlockDigest::Origin& origin) {
    if (origin.is_given)
      add(time, EventType::block_origin, origin.layer, origin.request, origin.pass_and_stream);
  }

  void add_block(uint64_t address, const BlockDigest::Block& block) {
    const uint64_t time = block.born;
    add_origin(time, block.origin);
    add(time, EventType::allocation, block.first_site, block.size, address);
    if (block.has_moved) {
      add(time, EventType::move_out, block.first_site, block.size, address);
      add(time, EventType::move_in, block.site, block.size, block.moved_to);
    }
    if (block.shape != 0) add(time, EventType::shape, block.shape, 0, address);
    if (block.is_result) {
      add(time, EventType::layer_return, block.origin.layer, block.origin.is_backward() ? 1 : 0,
          address);
    }
    if (block.is_labelled) add(time, EventType::label, block.label_layer, block.label, address);
  }

  void add_calls(uint64_t scope, const BlockDigest::Calls& calls, bool is_inferred) {
    // A scope that was never opened is taken for a library's name for a block.
    if (!is_inferred && calls.closes[1] != 0) add(0, EventType::scope_open, scope);
    for (const size_t call : {0, 1}) {
      if (calls.closes[call] == 0) continue;
      if (is_inferred || call == 0) add(calls.opens[call], EventType::scope_open, scope);
      add(calls.closes[call], EventType::scope_close, scope);
    }
    if (calls.last_open > calls.opens[0]) add(calls.last_open, EventType::scope_open, scope);
  }

  std::vector<format::Event> in_order() {
    std::ranges::stable_sort(events_, {}, &format::Event::time);
    return std::move(events_);
  }

 private:
  std::vector<format::Event> events_;  // each at the number of the event that it stands for
};

}  // namespace

std::vector<format::Event> rebirths(BlockDigest& digest, const capture::Summary& process) {
  Rebirths all;
  for (auto& blocks : digest.blocks)
    blocks.for_each([&](uint64_t address, const auto& block) { all.add_block(address, block); });
  digest.returns.for_each([&](uint64_t key, BlockDigest::Return last) {
    all.add(last.time, EventType::layer_return, key / 2, key % 2);
  });
  digest.calls.for_each([&](uint64_t scope, const BlockDigest::Calls& calls) {
    if (scope - 1 < process.scopes.size())
      all.add_calls(scope, calls, process.scopes[scope - 1].is_inferred);
  });

  const BlockDigest::Pending& pending = digest.pending;
  if (pending.thread != 0) all.add(UINT64_MAX, EventType::thread, pending.thread);
  all.add_origin(UINT64_MAX, pending.origin);
  if (index_of(pending.moving_site) < process.sites.size()) {
    const bool in_pool = format::is_in_use(process.sites[index_of(pending.moving_site)].account);
    if (const BlockDigest::Block* block = digest.blocks[in_pool ? 1 : 0].find(pending.moving))
      all.add(UINT64_MAX, EventType::move_out, pending.moving_site, block->size, pending.moving);
  }
  return all.in_order();
}

}  // namespace gpumem::replay

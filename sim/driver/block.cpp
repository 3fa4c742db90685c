#include "sim/driver/block.h"

#include "sim/driver/results.h"

namespace sim {

Block& add_block(Block block, Account* account, Reach reach) {
  const bool own_storage = block.address == 0;
  if (own_storage) {
    try {
      block.storage = Storage(block.size, reach);
    } catch (const Failure&) {
      if (block.device && account == &block.device->account()) block.device->out_of_memory();
      throw;
    }
    block.address = block.storage.address();
    // The program writes to host and managed memory without telling us.
    block.storage.written = block.residence != Residence::device;
  }
  const CUdeviceptr address = block.address;
  Block& added = global<Blocks>().emplace(address, std::move(block)).first->second;
  if (own_storage) added.written = &added.storage.written;
  if (account) added.charge = Charge(*account, added.size);
  if (added.residence != Residence::device) note_readable_memory(added.residence);
  return added;
}

Block* block_containing(CUdeviceptr address) {
  auto& blocks = global<Blocks>();
  auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return nullptr;
  Block& block = (--after)->second;
  return address - block.address < block.size ? &block : nullptr;
}

Block* block_starting_at(CUdeviceptr address) {
  Block* block = block_containing(address);
  return block && block->address == address ? block : nullptr;
}

bool overlaps_block(CUdeviceptr address, size_t size) {
  const auto next = global<Blocks>().lower_bound(address);
  return block_containing(address) ||
         (next != global<Blocks>().end() && next->first - address < size);
}

void free_block(const Block& block) { global<Blocks>().erase(CUdeviceptr{block.address}); }

void free_blocks_of(const Context& context) {
  auto& blocks = global<Blocks>();
  for (auto entry = blocks.begin(); entry != blocks.end();) {
    auto& contexts = entry->second.contexts;
    entry = std::erase(contexts, &context) && contexts.empty() ? blocks.erase(entry) : ++entry;
  }
}

Block& freeable_block(CUdeviceptr address) {
  Block& block = deref(block_starting_at(address));
  require(block.kind == Kind::plain || block.kind == Kind::managed || block.kind == Kind::pooled ||
          block.kind == Kind::graph || block.kind == Kind::external);
  return block;
}

}  // namespace sim

// load ROUNDS SITES LIVE [pool]: a long run. Each round replaces one of LIVE blocks, from one of
// SITES stacks. With `pool` the blocks are a pool's, each 2000 rounds are a step, and each tenth
// round also has a block of the driver's.
//
// It leaks 12,345 bytes, and has five spikes, of which the second is the highest. Just after the
// first and the last it asks for 1 TiB, which a limit refuses. It prints its own books.
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <vector>

#include "gpumem/gpumem.h"
#include "test/programs/support.h"

namespace {

constexpr size_t kLargestBlock = size_t{512} * 61;

struct Block {
  CUdeviceptr address = 0;
  size_t size = 0;
};

CUdeviceptr pool = 0;
size_t level = 0;  // of the driver's allocations

[[gnu::noinline]] void take(Block& block) {
  if (pool != 0) {
    gpumem_pool_allocate(reinterpret_cast<void*>(block.address), block.size);
  } else {
    block.address = allocate(block.size);
    level += block.size;
  }
}

void give_back(const Block& block) {
  if (block.size == 0) return;
  if (pool != 0) {
    gpumem_pool_free(reinterpret_cast<void*>(block.address));
  } else {
    OK(cuMemFree_v2(block.address));
    level -= block.size;
  }
}

// Each bit of `path` under its highest chooses one of two calls.
[[gnu::noinline]] void wander(size_t path, Block& block) {
  if (path == 1) return take(block);
  if (path % 2 == 0) {  // NOLINT(*-branch-clone): they differ in their return addresses
    wander(path / 2, block);
    asm volatile("nop");
  } else {
    wander(path / 2, block);
    asm volatile("nop; nop");
  }
}

[[gnu::noinline]] void leak() {
  allocate(12'345);
  level += 12'345;
}

[[gnu::noinline]] void spike(size_t number) {
  const size_t size = (number == 2 ? 2048 : 1024 + 100 * number) * MiB;
  OK(cuMemFree_v2(allocate(size)));
  std::printf("spike %zu\n", level + size);
  CUdeviceptr huge = 0;
  if ((number != 1 && number != 5) || getenv("GPUMEM_LIMIT") == nullptr) return;
  EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc_v2(&huge, MiB * MiB));
  std::printf("failure %zu\n", level);
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 4) return 98;
  const size_t rounds = std::strtoull(arguments[1], nullptr, 10);
  const size_t sites = std::strtoull(arguments[2], nullptr, 10);
  std::vector<Block> blocks(std::strtoull(arguments[3], nullptr, 10));
  use_device(0);
  leak();
  if (count > 4) {
    pool = allocate(blocks.size() * kLargestBlock);
    level += blocks.size() * kLargestBlock;
  }
  uint64_t random = 1;
  for (size_t round = 0; round < rounds; ++round) {
    if (pool != 0 && round % 2000 == 0) nvtxRangePushA("step");
    random = random * 6364136223846793005 + 1442695040888963407;
    const size_t place = round % blocks.size();
    give_back(blocks[place]);
    blocks[place] = {pool + place * kLargestBlock, 512 * (1 + (random >> 50) % 61)};
    wander(sites + (random >> 32) % sites, blocks[place]);
    if (round % (rounds / 6 + 1) == rounds / 6) spike(round / (rounds / 6 + 1) + 1);
    if (pool != 0 && round % 10 == 0) OK(cuMemFree_v2(allocate(1)));
    if (pool != 0 && round % 2000 == 1999) nvtxRangePop();
  }
  std::ranges::for_each(blocks, give_back);
  if (pool != 0) OK(cuMemFree_v2(pool));
}

// calls CASE THREADS: prints the CPU time of one round of the case, in ns.
#include <ctime>
#include <thread>
#include <vector>

#include "test/programs/support.h"

namespace {

constexpr int kRounds = 2'000'000;
constexpr int kFrames = 15;  // with the thread's own, about 20

double cpu_time() {
  timespec now{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return 1e9 * static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec);
}

// Calls work() so many frames down.
[[gnu::noinline]] void descend(int frames, auto work) {
  if (frames == 0) return work();
  descend(frames - 1, work);
  asm volatile("");
}

void run(const char* name) {
  use_device(0);
  if (std::strcmp(name, "launch") == 0) {
    CUfunction function = load_kernel();
    for (int round = 0; round < kRounds; ++round) launch(function);
  } else if (std::strcmp(name, "pair") == 0) {
    // 64 blocks are live throughout, and no address comes twice.
    CUdeviceptr blocks[64] = {};
    for (int round = 0; round < kRounds; ++round) {
      CUdeviceptr& block = blocks[round % 64];
      OK(cuMemFree_v2(block));
      block = allocate(size_t{512} * (1 + round % 61));
    }
  } else {
    timespec now{};
    for (int round = 0; round < kRounds; ++round) clock_gettime(CLOCK_MONOTONIC, &now);
  }
}

}  // namespace

// The same shape as "pair", for a profiler of malloc.
extern "C" double malloc_pairs() {
  const double start = cpu_time();
  std::thread([] {
    descend(kFrames, [] {
      void* volatile blocks[64] = {};
      for (int round = 0; round < kRounds; ++round) {
        std::free(blocks[round % 64]);
        blocks[round % 64] = std::malloc(size_t{16} * (1 + round % 61));
      }
    });
  }).join();
  return (cpu_time() - start) / kRounds;
}

int main(int count, char** arguments) {
  if (count != 3) return 98;
  std::vector<std::thread> threads(std::strtoul(arguments[2], nullptr, 10));
  use_device(0);
  const double start = cpu_time();
  for (std::thread& thread : threads)
    thread = std::thread([=] { descend(kFrames, [=] { run(arguments[1]); }); });
  for (std::thread& thread : threads) thread.join();
  std::printf("%.2f\n", (cpu_time() - start) / kRounds / static_cast<double>(threads.size()));
}

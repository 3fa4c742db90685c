// Forks again and again while other threads allocate from stacks that are each new. Every child
// uses the dynamic loader, whose lock it would inherit from a thread that was unwinding.
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "test/programs/support.h"

namespace {

// Each bit of `path` chooses one of two calls.
[[gnu::noinline]] void wander(unsigned path, int depth) {
  if (depth == 0) return OK(cuMemFree_v2(allocate(1)));
  if (path % 2 == 0) {  // NOLINT(*-branch-clone): they differ in their return addresses
    wander(path / 2, depth - 1);
    asm volatile("nop");
  } else {
    wander(path / 2, depth - 1);
    asm volatile("nop; nop");
  }
}

}  // namespace

int main() {
  CUcontext context = use_device(0);
  std::atomic<bool> done = false;
  std::atomic<unsigned> path = 0;
  std::thread threads[3];
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      OK(cuCtxSetCurrent(context));
      while (!done) wander(path++, 14);
    });
  }
  int status = 0;
  for (int round = 0; round < 100 && status == 0; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      _exit(dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 0; }, nullptr));
    }
    waitpid(child, &status, 0);
  }
  done = true;
  for (std::thread& thread : threads) thread.join();
  return status == 0 ? 0 : 1;
}

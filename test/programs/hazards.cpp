// Calls of CUDA from places that a profiler may not expect. Each leak is of 7 bytes.
#include <alloca.h>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <latch>
#include <string>
#include <thread>

#include "test/programs/support.h"

namespace {

[[gnu::noinline]] void leak_seven() {
  allocate(7);
  asm volatile("");
}

[[gnu::noinline]] void signal_handler() {
  static char room[1 << 16];
  const stack_t stack{room, 0, sizeof room};
  struct sigaction action{};
  action.sa_handler = [](int) { leak_seven(); };
  action.sa_flags = SA_ONSTACK;
  use_device(0);
  if (sigaltstack(&stack, nullptr) != 0 || sigaction(SIGUSR1, &action, nullptr) != 0) std::abort();
  raise(SIGUSR1);
  asm volatile("");
}

void coroutine() {
  static char room[1 << 16];
  ucontext_t outer{};
  ucontext_t inner{};
  use_device(0);
  getcontext(&inner);
  inner.uc_stack = {room, 0, sizeof room};
  inner.uc_link = &outer;
  makecontext(&inner, leak_seven, 0);
  swapcontext(&outer, &inner);
}

// GCC describes such a frame by expressions.
[[gnu::noinline]] void realigned_frame() {
  alignas(64) char aligned[64];
  void* more = alloca(getpid() % 64 + 1);
  use_device(0);
  leak_seven();
  asm volatile("" : : "r"(aligned), "r"(more) : "memory");
}

[[gnu::noinline]] void recurse(int depth) {
  depth > 0 ? recurse(depth - 1) : leak_seven();
  asm volatile("");
}

void deep_recursion() {
  use_device(0);
  recurse(100'000);
}

void exit_handler() {
  use_device(0);
  std::atexit(leak_seven);
}

void thread_local_destructor() {
  struct Leaker {
    ~Leaker() { leak_seven(); }
  };
  std::thread([] {
    thread_local const Leaker leaker;
    use_device(0);
  }).join();
}

// The parent leaves at once. Its child, in a session of its own, closes every descriptor.
void background() {
  use_device(0);
  OK(cuMemFree_v2(allocate(100)));
  if (fork() != 0) return;
  if (setsid() < 0 || chdir("/") != 0) std::abort();
  for (int descriptor = 0; descriptor < 1024; ++descriptor) close(descriptor);
  execl("/proc/self/exe", "hazards", "exit_handler", nullptr);
}

[[gnu::noinline]] pid_t start_child(int way, const char* scenario) {
  char* arguments[] = {const_cast<char*>("hazards"), const_cast<char*>(scenario), nullptr};
  pid_t child = 0;
  if (way == 0) {
    posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, arguments, environ);
    return child;
  }
  // NOLINTBEGIN(*vfork,*Vfork,*unsafe-functions): the hazard under test
  child = way == 1 ? fork() : vfork();
  if (child == 0) _exit(execv("/proc/self/exe", arguments));
  // NOLINTEND(*vfork,*Vfork,*unsafe-functions)
  return child;
}

// While other threads allocate, it starts a hundred children that do nothing, in each way, and one
// that leaks.
void children() {
  CUcontext context = use_device(0);
  std::atomic<bool> done = false;
  std::atomic<long> pairs = 0;
  std::thread threads[3];
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      OK(cuCtxSetCurrent(context));
      for (; !done; ++pairs) OK(cuMemFree_v2(allocate(1)));
    });
  }
  for (int round = 0; round <= 100; ++round) {
    const pid_t child = start_child(round % 3, round < 100 ? "nothing" : "exit_handler");
    int status = -1;
    if (waitpid(child, &status, 0) != child || status != 0) std::abort();
  }
  done = true;
  for (std::thread& thread : threads) thread.join();
  std::printf("%ld\n", pairs.load());
}

// Each bit of `path` under its highest chooses one of two calls.
[[gnu::noinline]] void branch(size_t path) {
  if (path == 1) return leak_seven();
  if (path % 2 == 0) {  // NOLINT(*-branch-clone): they differ in their return addresses
    branch(path / 2);
    asm volatile("nop");
  } else {
    branch(path / 2);
    asm volatile("nop; nop");
  }
}

// 32 threads each launch 1000 kernels, and 128 stacks each leak in 120 scopes.
void crowd() {
  use_device(0);
  CUdeviceptr huge = 0;
  for (int scope = 0; scope < 120; ++scope) {
    nvtxRangePushA((std::to_string(scope) + "th").c_str());
    for (size_t path = 128; path < 256; ++path) branch(path);
    REFUSED(cuMemAlloc_v2(&huge, MiB * MiB));
    nvtxRangePop();
  }
  std::latch together(32);
  std::thread threads[32];
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      use_device(0);
      for (int kernel = 0; kernel < 1000; ++kernel)
        launch(load_kernel(("k" + std::to_string(kernel)).c_str()));
      together.arrive_and_wait();
    });
  }
  for (std::thread& thread : threads) thread.join();
}

void nothing() {}

void without_descriptors(bool from_the_start) {
  if (!from_the_start) use_device(0);
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none{3, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  use_device(0);
  for (int round = 0; round < 50'000; ++round) OK(cuMemFree_v2(allocate(1)));
  leak_seven();
  setrlimit(RLIMIT_NOFILE, &limit);
  std::puts("done");
}

void no_descriptors_before() { without_descriptors(true); }
void no_descriptors_during() { without_descriptors(false); }

}  // namespace

int main(int count, char** arguments) {
  const int status = run_scenario(
      count, arguments,
      {SCENARIO(signal_handler), SCENARIO(coroutine), SCENARIO(realigned_frame),
       SCENARIO(deep_recursion), SCENARIO(exit_handler), SCENARIO(thread_local_destructor),
       SCENARIO(background), SCENARIO(children), SCENARIO(crowd), SCENARIO(nothing),
       SCENARIO(no_descriptors_before), SCENARIO(no_descriptors_during)});
  std::fflush(stdout);
  return status;
}

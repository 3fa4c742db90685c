// Does what its arguments say, in order:
//
//   init | device N | alloc BYTES | free (the newest) | launch NAME | churn ROUNDS
//   try BYTES (which must run out of memory) | push NAME | pop (NVTX ranges)
//   pool BYTES | managed BYTES | sync | free_first
//   hand_out BYTES | take_back (a pool's block, at the start of the newest allocation)
//   say (prints its PID) | wait (for a line) | sleep MS | exit N | _exit N | kill SIGNAL
//   fork N, clone N (the child does the next N words; the parent waits) | exec (does the rest)
//   alarm MICROSECONDS (then a signal handler allocates 5000 bytes and calls exit)
//   vfork (a child that exits at once) | setenv NAME VALUE | chdir DIR | reopen FILE
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "gpumem/gpumem.h"
#include "test/programs/support.h"

namespace {

CUdeviceptr blocks[64];
int block_count = 0;

void wait_for(long child) {
  int status = -1;
  if (waitpid(static_cast<pid_t>(child), &status, 0) != child || status != 0) std::_Exit(97);
}

void exit_from_vfork() {
  const pid_t child = vfork();  // NOLINT(*vfork,*unsafe-functions): it is the hazard under test
  if (child == 0) _exit(0);
  wait_for(child);
}

void allocate_and_exit(int /*signal*/) {
  allocate(5000);
  std::exit(0);
}

// As a daemon does: closes every descriptor, and then owns the low numbers.
void reopen(const char* path) {
  for (int descriptor = 3; descriptor < 1024; ++descriptor) close(descriptor);
  for (int count = 0; count < 16; ++count) open(path, O_RDWR | O_CREAT, 0600);
}

bool call_cuda(const char* word, char**& next) {
  const auto is = [&](const char* name) { return std::strcmp(word, name) == 0; };
  const auto number = [&] { return std::strtoull(*next++, nullptr, 10); };
  if (is("init")) {
    std::printf("cuInit %d\n", cuInit(0));
  } else if (is("device")) {
    use_device(static_cast<int>(number()));
  } else if (is("alloc")) {
    blocks[block_count++] = allocate(number());
  } else if (is("try")) {
    CUdeviceptr block = 0;
    EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc_v2(&block, number()));
  } else if (is("pool")) {
    OK(cuMemAllocAsync(&blocks[block_count++], number(), nullptr));
  } else if (is("managed")) {
    OK(cuMemAllocManaged(&blocks[block_count++], number(), CU_MEM_ATTACH_GLOBAL));
  } else if (is("hand_out")) {
    gpumem_pool_allocate(reinterpret_cast<void*>(blocks[block_count - 1]), number());
  } else if (is("take_back")) {
    gpumem_pool_free(reinterpret_cast<void*>(blocks[block_count - 1]));
  } else if (is("free_first")) {
    OK(cuMemFree_v2(blocks[0]));
  } else if (is("sync")) {
    OK(cuCtxSynchronize());
  } else if (is("push")) {
    nvtxRangePushA(*next++);
  } else if (is("pop")) {
    nvtxRangePop();
  } else if (is("free")) {
    OK(cuMemFree_v2(blocks[--block_count]));
  } else if (is("launch")) {
    launch(load_kernel(*next++));
  } else if (is("churn")) {
    for (size_t round = number(); round > 0; --round) OK(cuMemFree_v2(allocate(1 + round % 1000)));
  } else {
    return false;
  }
  return true;
}

void run(char** next, char** end) {
  while (next < end) {
    const char* word = *next++;
    const auto is = [&](const char* name) { return std::strcmp(word, name) == 0; };
    const auto number = [&] { return static_cast<int>(std::strtol(*next++, nullptr, 10)); };
    std::fflush(stdout);
    if (call_cuda(word, next)) continue;
    if (is("say")) {
      std::printf("%d\n", getpid());
    } else if (is("wait")) {
      for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;) continue;
    } else if (is("sleep")) {
      usleep(1000 * number());
    } else if (is("exit")) {
      std::exit(number());
    } else if (is("_exit")) {
      _exit(number());
    } else if (is("kill")) {
      raise(number());
    } else if (is("fork") || is("clone")) {
      const int words = number();
      const long child = is("fork") ? fork() : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
      if (child == 0) return run(next, next + words);
      wait_for(child);
      next += words;
    } else if (is("exec")) {
      *end = nullptr;
      execv("/proc/self/exe", next - 1);
    } else if (is("alarm")) {
      std::signal(SIGALRM, allocate_and_exit);  // NOLINT(*signal-handler): the hazard under test
      ualarm(number(), 0);
    } else if (is("vfork")) {
      exit_from_vfork();
    } else if (is("setenv")) {
      setenv(next[0], next[1], 1);
      next += 2;
    } else if (is("reopen")) {
      reopen(*next++);
    } else if (!is("chdir") || chdir(*next++) != 0) {
      std::_Exit(98);
    }
  }
}

}  // namespace

int main(int count, char** arguments) { run(arguments + 1, arguments + count); }

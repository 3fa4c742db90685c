// A library for host.c. Each function is one hazard.
#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <climits>

#include "test/programs/support.h"

namespace {

struct Announce {
  ~Announce() { std::puts("unwound"); }
};

void* allocate_on_thread(void* /*unused*/) {
  static pthread_key_t key;
  // Runs while the thread exits, possibly after the shim has retired the thread's state.
  pthread_key_create(&key, [](void*) {
    allocate(20);
    launch(load_kernel());
  });
  pthread_setspecific(key, &key);
  use_device(0);
  allocate(1);
  launch(load_kernel());
  return nullptr;
}

}  // namespace

extern "C" {

int marker = 42;

void allocate_once() {
  use_device(0);
  allocate(5000);
}

void allocate_through_next() {
  use_device(0);
  CUdeviceptr address = 0;
  OK(reinterpret_cast<decltype(&cuMemAlloc_v2)>(dlsym(RTLD_NEXT, "cuMemAlloc_v2"))(&address, 5000));
}

// A local library finds its own symbols only if dlsym knows who is asking.
void find_own_symbol() {
  const int* found = static_cast<int*>(dlsym(RTLD_DEFAULT, "marker"));
  std::printf("marker %d\n", found != nullptr ? *found : -1);
}

void exit_thread() {
  const Announce announce;
  pthread_exit(nullptr);
}

// Its worker allocates while dlclose waits for it.
void allocate_while_unloading() {
  struct Worker {
    ~Worker() {
      pthread_t thread{};
      const auto work = [](void*) -> void* {
        allocate_once();
        return nullptr;
      };
      pthread_create(&thread, nullptr, work, nullptr);
      pthread_join(thread, nullptr);
    }
  };
  allocate_once();
  static const Worker worker;
}

void allocate_on_tiny_stack() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  // AArch64 allows no less than 128 KiB.
  const long size = std::max<long>(32 << 10, PTHREAD_STACK_MIN);
  if (pthread_attr_setstacksize(&attributes, size) != 0) std::abort();
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, allocate_on_thread, nullptr) != 0) std::abort();
  pthread_join(thread, nullptr);
}
}

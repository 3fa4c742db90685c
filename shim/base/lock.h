// A lock that costs one atomic instruction, where a pthread mutex costs two and two calls. Zeroed
// memory is an open one.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <ctime>

namespace gpumem::shim {

class Lock {
 public:
  void lock() {
    if (is_held_.exchange(1, std::memory_order_acquire) != 0) [[unlikely]]
      wait();
  }

  // With no fence between its two steps, it can overlook a thread that has only just begun to wait.
  // That thread nearly always sees the store before it sleeps, and otherwise wakes by itself.
  void unlock() {
    is_held_.store(0, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (needs_waking_.load(std::memory_order_relaxed)) [[unlikely]]
      wake();
  }

 private:
  // One that was woken cannot know whether it was the last, so it has the next one woken too.
  [[gnu::noinline]] void wait() {
    static constexpr timespec kLongestSleep{0, 1'000'000};
    for (needs_waking_ = true; is_held_.exchange(1) != 0; needs_waking_ = true)
      futex(FUTEX_WAIT_PRIVATE, &kLongestSleep);
  }

  [[gnu::noinline]] void wake() {
    if (needs_waking_.exchange(false)) futex(FUTEX_WAKE_PRIVATE, nullptr);
  }

  // Sleeps while the word is 1, or wakes 1 thread.
  void futex(int operation, const timespec* limit) {
    const int programs_errno = errno;
    syscall(SYS_futex, &is_held_, operation, 1, limit, nullptr, 0);
    errno = programs_errno;
  }

  std::atomic<uint32_t> is_held_ = 0;
  std::atomic<bool> needs_waking_ = false;
};

}  // namespace gpumem::shim

// CLOCK_MONOTONIC, which orders events across processes, at under half its cost: in a burst of
// events it is read every 50 us or so, and the CPU's cycle counter fills in between.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>

#include "gpumem/format/log.h"

namespace gpumem::shim {

inline uint64_t read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
}

// Not thread-safe. It never runs backwards, and gives whole ticks.
class Clock {
 public:
  uint64_t now() {
    // Unsigned, so a counter that jumps back also sends us to the real clock.
    const uint64_t elapsed = cycles() - anchor_.cycles;
    const uint64_t time = elapsed < window_ ? anchor_.time + (elapsed * rate_ >> 32) : anchor();
    return latest_ = std::max(latest_, time >> format::kTickBits << format::kTickBits);
  }

 private:
  struct Reading {
    uint64_t cycles = 0;
    uint64_t time = 0;
  };

  static uint64_t cycles() {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    return 0;  // no rate is ever learned, so every reading is the real clock's
#endif
  }

  [[gnu::noinline]] uint64_t anchor() {
    constexpr uint64_t kWindowCycles = 1 << 17;
    constexpr uint64_t kInterruptedCycles = 1000;
    constexpr uint64_t kBaselineTime = 2'000'000;

    const uint64_t before = cycles();
    const uint64_t time = read_clock(CLOCK_MONOTONIC);
    anchor_ = {cycles(), time};
    window_ = 0;
    if (anchor_.cycles - before > kInterruptedCycles) return time;

    if (time - baseline_.time >= kBaselineTime) {
      const bool usable = baseline_.time != 0 && anchor_.cycles > baseline_.cycles;
      const double rate = usable ? static_cast<double>(time - baseline_.time) /
                                       static_cast<double>(anchor_.cycles - baseline_.cycles)
                                 : 0;
      rate_ = rate < 2 ? static_cast<uint64_t>(rate * 0x1p32) : 0;
      baseline_ = anchor_;
    }
    if (rate_ != 0) window_ = kWindowCycles;
    return time;
  }

  Reading anchor_;
  Reading baseline_;
  uint64_t rate_ = 0;  // nanoseconds a cycle, times 2^32
  uint64_t window_ = 0;
  uint64_t latest_ = 0;
};

}  // namespace gpumem::shim

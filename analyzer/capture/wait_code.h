// How a packed segment has the wait before each event, exactly. A wait's class is its
// magnitude and its four highest bits. That differs little between events of one form, so a byte
// has the difference from the usual class. The bits below those are noise, and are kept as they
// are.
//
//   wait    0 … 0 1 a b c x … x        class   (number of x) * 8 + 0b1abc
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace gpumem::capture {

// The last class has all the waits of 15 * 2^30 units or more, whole.
inline constexpr uint8_t kLongWaits = 255;
inline constexpr int kMostWaitBits = 56;

struct WaitClass {
  uint64_t least;
  uint64_t mask;  // of the bits that tell its waits apart
  uint64_t bits;
};

inline constexpr auto kWaitClasses = [] {
  std::array<WaitClass, kLongWaits + 1> classes{};
  for (uint64_t number = 0; number < kLongWaits; ++number) {
    const uint64_t bits = std::max<uint64_t>(number / 8, 1) - 1;
    classes[number] = {(number - 8 * bits) << bits, (uint64_t{1} << bits) - 1, bits};
  }
  classes[kLongWaits] = {0, (uint64_t{1} << kMostWaitBits) - 1, kMostWaitBits};
  return classes;
}();

inline uint8_t class_of_wait(uint64_t wait) {
  const auto bits = static_cast<uint64_t>(60 - std::countl_zero(wait | 8));
  return static_cast<uint8_t>(std::min<uint64_t>(8 * bits + (wait >> bits), kLongWaits));
}

// A running mean of a form's classes, which the writer and the reader keep alike.
class UsualWait {
 public:
  uint8_t usual() const { return static_cast<uint8_t>(mean_ >> 8); }
  void add(uint8_t wait_class) {
    const uint32_t latest = uint32_t{wait_class} << 8 | 0x80;
    mean_ = static_cast<uint16_t>(mean_ == 0 ? latest : (3 * uint32_t{mean_} + latest) / 4);
  }

 private:
  uint16_t mean_ = 0;  // in 256ths
};

}  // namespace gpumem::capture

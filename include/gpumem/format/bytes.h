// The pieces that every binary layout is made of: numbers, strings, checksums and guarded words.
// All fixed-width fields are little-endian.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "gpumem/base/vec.h"

namespace gpumem::format {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const uint8_t>;

// Of any run of chars.
Bytes as_bytes(const auto& text) {
  static_assert(sizeof *text.data() == 1);
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}
inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Fletcher's two running sums: cheap enough to keep up with every event.
struct Checksum {
  uint64_t sum = 1;
  uint64_t sum_of_sums = 0;

  void add(uint8_t byte) { sum_of_sums += sum += byte; }
  Checksum& add(Bytes bytes) {
    for (const uint8_t byte : bytes) add(byte);
    return *this;
  }
  uint32_t value() const {
    return (sum * 0x9e3779b97f4a7c15 + sum_of_sums * 0xc2b2ae3d27d4eb4f) >> 32;
  }
};

inline uint32_t checksum(Bytes bytes) { return Checksum().add(bytes).value(); }

// A 56-bit number that changes in place. It shares its word with a parity byte, so one store
// replaces both: a kill cannot tear it, and a damaged byte or a zeroed word shows.
class GuardedWord {
 public:
  // Pairs with the acquire in load(): what was written before the store is there to read.
  void store(uint64_t value) {
    std::atomic_ref(word_).store(value << 8 | parity(value), std::memory_order_release);
  }
  // For the word's only writer. The word may be all zeros at first.
  void increment() {
    const uint64_t next = word_ + 0x100;
    if ((next & 0xfe00) == 0) [[unlikely]]
      return store(next >> 8);
    // Only the lowest byte has changed, so the parity changes as it did.
    std::atomic_ref(word_).store(next ^ ((next ^ word_) >> 8), std::memory_order_release);
  }
  std::optional<uint64_t> load() const {
    const uint64_t word = __atomic_load_n(&word_, __ATOMIC_ACQUIRE);
    if ((word & 0xff) != parity(word >> 8)) return std::nullopt;
    return word >> 8;
  }

 private:
  static uint64_t parity(uint64_t value) {
    value ^= value >> 32;
    value ^= value >> 16;
    return (value ^ value >> 8 ^ 0xa5) & 0xff;
  }

  uint64_t word_;
};
static_assert(sizeof(GuardedWord) == 8);

// A number takes seven bits a byte, low bits first; the top bit says that more follow.
template <class Put>
[[gnu::always_inline]] inline void put_number(uint64_t number, Put put) {
  for (; number >= 0x80; number >>= 7) put(static_cast<uint8_t>(number | 0x80));
  put(static_cast<uint8_t>(number));
}

// Once memory has run out, ok() stays false.
class Encoder {
 public:
  Encoder& number(uint64_t number) {
    put_number(number, [&](uint8_t byte) { ok_ &= bytes_.push(byte); });
    return *this;
  }
  template <class Enum>
  Encoder& id(Enum value) {
    return number(static_cast<uint64_t>(value));
  }
  Encoder& raw(Bytes bytes) {
    ok_ &= bytes_.append(bytes);
    return *this;
  }
  // A length, then that many bytes.
  Encoder& block(Bytes bytes) { return number(bytes.size()).raw(bytes); }
  Encoder& block(const Encoder& inner) {
    ok_ &= inner.ok_;
    return block(inner.bytes());
  }
  Encoder& text(std::string_view text) { return block(as_bytes(text)); }
  // Whether there is a text, then the text.
  Encoder& optional_text(const char* chars) {
    return chars == nullptr ? number(0) : number(1).text(chars);
  }

  bool ok() const { return ok_; }
  Bytes bytes() const { return {bytes_.data(), bytes_.size()}; }

 private:
  Vec<uint8_t> bytes_;
  bool ok_ = true;
};

// Distrusts its input: after a read past the end or out of range, ok() stays false and every
// read gives zero.
class Decoder {
 public:
  Decoder() = default;
  explicit Decoder(Bytes bytes) : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  uint64_t number() {
    if (next_ != end_ && *next_ < 0x80) return *next_++;
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && next_ != end_; shift += 7) {
      const uint8_t byte = *next_++;
      number |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return number;
    }
    return fail();
  }
  uint32_t below(uint64_t bound) {
    const uint64_t value = number();
    return value < bound && value <= UINT32_MAX ? value : fail();
  }
  Bytes block() {
    uint64_t size = number();
    if (size > remaining()) size = fail();
    next_ += size;
    return {next_ - size, size};
  }
  std::string_view text() { return as_text(block()); }
  std::optional<std::string_view> optional_text() {
    if (number() == 0) return std::nullopt;
    return text();
  }

  uint32_t fail() {
    ok_ = false;
    next_ = end_;
    return 0;
  }
  bool ok() const { return ok_; }
  size_t remaining() const { return end_ - next_; }

 private:
  const uint8_t* next_ = nullptr;
  const uint8_t* end_ = nullptr;
  bool ok_ = true;
};

// How every binary file begins. A reader refuses a version that is newer than its own. The
// second copy tells a newer version from a damaged one.
struct Signature {
  char magic[8];
  uint32_t version;
  uint32_t version_inverted;

  bool same_kind(const Signature& other) const {
    return std::memcmp(magic, other.magic, sizeof magic) == 0 &&
           other.version == ~other.version_inverted;
  }
};
static_assert(sizeof(Signature) == 16);

constexpr Signature signature(const char (&magic)[9], uint32_t version) {
  Signature result{{}, version, ~version};
  std::copy_n(magic, sizeof result.magic, result.magic);
  return result;
}

}  // namespace gpumem::format

// The numbers of gpumem/format/bytes.h, read eight bytes at a time and with no branch.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace gpumem::capture {

inline constexpr size_t kWord = sizeof(uint64_t);
// They keep that many of a word's first bytes.
inline constexpr std::array<uint64_t, kWord + 1> kMasksByWidth{
    0,         0xff, 0xffff, 0xffffff, 0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff,
    UINT64_MAX};

inline uint64_t word_at(const uint8_t* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}
inline void put_word(uint8_t* bytes, uint64_t word) { std::memcpy(bytes, &word, sizeof word); }

// The top bit of each byte that ends a number.
inline uint64_t ends_in(uint64_t word) { return ~word & 0x8080808080808080; }

// These are of the bytes up to the first of `ends`, of which there has to be one.
inline size_t size_up_to(uint64_t ends) { return std::countr_zero(ends) / 8U + 1; }
inline uint64_t bytes_up_to(uint64_t ends, uint64_t word) { return word & (ends ^ (ends - 1)); }
inline uint64_t number_up_to(uint64_t ends, uint64_t word) {
  word = bytes_up_to(ends, word);
  word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
  word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
  return (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
}

}  // namespace gpumem::capture

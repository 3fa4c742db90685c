// Makes users' text safe for a terminal: control characters, marks that reorder text and invalid
// UTF-8 are escaped.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <string_view>

namespace gpumem {

struct Character {
  uint32_t code;
  size_t length;  // 0 if the text does not begin with valid UTF-8

  bool is_control() const {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
  }
};

inline Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return {lead, 1};
  if (length == 1 || length > 4 || length > text.size()) return {};
  uint32_t code = lead & (0x7f >> length);
  for (size_t index = 1; index < length; ++index) {
    if ((text[index] & 0xc0) != 0x80) return {};
    code = code << 6 | (text[index] & 0x3f);
  }
  constexpr uint32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool valid = code >= kSmallest[length] && code <= 0x10ffff && (code & ~0x7ffU) != 0xd800;
  return valid ? Character{code, length} : Character{};
}

// Calls put(char) with each byte of the character's UTF-8.
template <class Put>
void put_utf8(uint32_t code, Put put) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr unsigned kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  put(static_cast<char>(kLeads[trailing] | code >> 6 * trailing));
  for (int left = trailing; left-- > 0;) put(static_cast<char>(0x80 | (code >> 6 * left & 0x3f)));
}

// Calls put(std::string_view) with each piece of the result.
template <class Put>
void put_printable(std::string_view text, Put put) {
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.is_control()) {
      char escape[12];
      const bool byte = next.length < 2;
      std::snprintf(escape, sizeof escape, byte ? "\\x%02x" : "\\u%04x",
                    byte ? static_cast<uint8_t>(text[0]) : next.code);
      put(std::string_view(escape));
    } else {
      put(std::string_view(text.data(), next.length));
    }
    text.remove_prefix(std::max(next.length, size_t{1}));
  }
}

}  // namespace gpumem

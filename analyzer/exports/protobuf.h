// Writes Protocol Buffers. The exports need only its two commonest kinds of field.
#pragma once

#include <string>
#include <string_view>

#include "gpumem/format/bytes.h"

namespace gpumem::exports {

class Message {
 public:
  Message& number(uint32_t field, uint64_t value) {
    put(uint64_t{field} << 3);
    put(value);
    return *this;
  }
  Message& text(uint32_t field, std::string_view value) {
    put(uint64_t{field} << 3 | 2);
    put(value.size());
    bytes_ += value;
    return *this;
  }
  Message& message(uint32_t field, const Message& inner) { return text(field, inner.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  void put(uint64_t value) {
    format::put_number(value, [&](uint8_t byte) { bytes_ += static_cast<char>(byte); });
  }

  std::string bytes_;
};

}  // namespace gpumem::exports

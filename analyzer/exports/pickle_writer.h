// Writes a pickle piece by piece. PyTorch's viewer has a reader of its own, which knows only the
// instructions that PyTorch's files have, so this keeps to those.
#pragma once

#include <bit>
#include <cstdint>
#include <map>

#include "analyzer/base/strings.h"
#include "analyzer/snapshots/pickle.h"

namespace gpumem::exports {

class PickleWriter {
 public:
  using Opcode = snapshots::Opcode;

  explicit PickleWriter(const Writer& write) : write_(write) { put(Opcode::protocol, 4, 1); }

  void put(Opcode code, uint64_t argument = 0, size_t length = 0) {
    constexpr size_t kPiece = 1 << 16;
    if (bytes_.size() > kPiece || code == Opcode::stop) write_(std::exchange(bytes_, {}));
    bytes_ += static_cast<char>(code);
    append(argument, length);
    if (code == Opcode::stop) write_(bytes_);
  }

  void value(uint64_t number) {
    if (number <= INT32_MAX) return put(Opcode::int4, number, 4);
    number = std::min<uint64_t>(number, INT64_MAX);
    const size_t length = std::bit_width(number) / 8 + 1;
    put(Opcode::long1, length, 1);
    append(number, length);
  }
  void value(std::string_view text) {
    shared(texts_, text, [&] {
      const std::string valid = valid_utf8(std::string(text));
      put(Opcode::text4, valid.size(), 4);
      bytes_ += valid;
    });
  }

  // `write_pairs` gives each key, and then its value.
  void dict(auto write_pairs) {
    put(Opcode::empty_dict);
    put(Opcode::mark);
    write_pairs();
    put(Opcode::set_items);
  }
  void pair(std::string_view key, const auto& item) {
    value(key);
    value(item);
  }
  void list(std::string_view key, const auto& items, auto write_item) {
    value(key);
    list(items, write_item);
  }
  void list(const auto& items, auto write_item) {
    put(Opcode::empty_list);
    for (const auto& item : items) {
      write_item(item);
      put(Opcode::append);
    }
  }

  // Writes a value the first time that its key comes, and refers to it from then on.
  void shared(auto& numbers, const auto& key, auto write_value) {
    if (const auto known = numbers.find(key); known != numbers.end())
      return known->second < 256 ? put(Opcode::get1, known->second, 1)
                                 : put(Opcode::get4, known->second, 4);
    write_value();
    put(Opcode::memoize);
    numbers.emplace(key, remembered_++);
  }

 private:
  void append(uint64_t number, size_t length) {
    bytes_.append(reinterpret_cast<const char*>(&number), length);
  }

  const Writer& write_;
  std::string bytes_;
  std::map<std::string, uint32_t, std::less<>> texts_;
  uint32_t remembered_ = 0;
};

}  // namespace gpumem::exports

// The plain data in one of Python's pickles. Nothing in it is imported or called: such an
// instruction is an error. Nothing recurses either, so no depth or cycle of its values can do harm.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analyzer/base/io.h"
#include "gpumem/base/vec.h"

namespace gpumem::snapshots {

// The instructions of protocols 2 to 5 that build plain data.
enum class Opcode : uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  bytes4 = 'B',
  bytes1 = 'C',
  real = 'G',
  int4 = 'J',
  int1 = 'K',
  int2 = 'M',
  none = 'N',
  text4 = 'X',
  empty_list = ']',
  append = 'a',
  appends = 'e',
  get1 = 'h',
  get4 = 'j',
  put1 = 'q',
  put4 = 'r',
  set_item = 's',
  tuple = 't',
  set_items = 'u',
  empty_dict = '}',
  protocol = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  yes = 0x88,
  no = 0x89,
  long1 = 0x8a,
  long4 = 0x8b,
  text1 = 0x8c,
  text8 = 0x8d,
  bytes8 = 0x8e,
  memoize = 0x94,
  frame = 0x95,
};

class Pickle {
 public:
  // A tuple is a list. `other` is what no snapshot needs: None, a float, bytes or a huge integer.
  enum class Type : uint8_t { other, boolean, small_integer, integer, text, list, dict };
  // Four bytes, since most of a snapshot is references to its frames.
  struct Value {
    static constexpr uint32_t kIndexes = 1 << 29;
    uint32_t tag : 3;
    uint32_t index : 29;  // among lists and dicts together, below containers()

    Type type() const { return static_cast<Type>(tag); }
  };
  static constexpr size_t kLongestText = 4096;  // a longer one is cut

  // Throws an Error that names the file and the cause.
  explicit Pickle(const Path& path);

  Value root() const { return root_; }
  size_t containers() const { return containers_.size(); }
  size_t item_count() const { return item_count_; }  // of them all

  // Each gives nothing for a value of another type.
  static std::optional<bool> boolean(Value value);
  std::optional<int64_t> integer(Value value) const;
  std::optional<std::string_view> text(Value value) const {
    if (value.type() != Type::text) return std::nullopt;
    const uint64_t start = text_starts_[value.index];
    return std::string_view(characters_.data() + start, text_starts_[value.index + 1] - start);
  }
  // Of a list or a dict. A dict has each key followed by its value.
  std::span<const Value> items(Value container) const;

 private:
  class Loader;
  // Its items lie in `items_` if they came all at once, and else in `grown_[first]`.
  struct Container {
    static constexpr uint32_t kGrown = UINT32_MAX;
    uint32_t first = 0;
    uint32_t count = 0;
  };

  Value root_{};
  Vec<int64_t> integers_;
  Vec<char> characters_;
  Vec<uint64_t> text_starts_;  // and the end of the last
  Vec<Container> containers_;
  Vec<Value> items_;
  std::vector<std::vector<Value>> grown_;
  size_t item_count_ = 0;
};

}  // namespace gpumem::snapshots

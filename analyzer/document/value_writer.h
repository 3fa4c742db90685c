// Writes JSON or YAML value by value, so that a file of any size takes little memory. The text is
// ASCII, and invalid UTF-8 becomes U+FFFD.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "analyzer/base/io.h"
#include "analyzer/document/tree_builder.h"

namespace gpumem {

enum class Syntax : uint8_t { json, json_on_one_line, yaml };

class ValueWriter {
 public:
  ValueWriter(Syntax syntax, const Writer& write) : syntax_(syntax), write_(write) {}

  void open_object() { open(false); }
  void open_array() { open(true); }
  // The outermost one ends the text.
  void close();
  void key(std::string_view name);
  void add(const Json& value);

  // Adds to an array what `add_value` does, which is always the same for one `identity`.
  void add_again(const void* identity, const std::function<void()>& add_value);

 private:
  struct Level {
    bool is_array;
    bool is_empty = true;
  };

  void open(bool is_array);
  void begin_member();
  void begin_value();
  void end_value();
  void put_leaf(std::string_view text);
  void put_line(size_t depth);

  Syntax syntax_;
  const Writer& write_;
  std::string text_;
  std::vector<Level> open_;
  bool has_begun_value_ = false;  // within add_again()
  bool is_remembering_ = false;
  std::map<std::string, std::string, std::less<>> keys_;             // as they are written
  std::vector<std::unordered_map<const void*, std::string>> known_;  // by depth
};

std::string json_scalar(const Json& value);

// All that `produce` writes.
std::string written_text(const std::function<void(const Writer&)>& produce);

}  // namespace gpumem

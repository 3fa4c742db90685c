#include "analyzer/document/json_reader.h"

#include <utility>

namespace gpumem {
namespace {

// The part of the text that the parser has yet to read.
struct Unread {
  std::string_view piece;
  const MoreText& more;
  TreeBuilder& tree;
  size_t taken = 0;
  size_t values = 0;          // that the tree had at the last piece
  size_t taken_at_value = 0;  // since when it has had them

  void take_next_piece() {
    // The parser holds a token, and the space around it, until it ends.
    constexpr size_t kLongestToken = size_t{64} << 20;
    if (std::exchange(values, tree.values()) != tree.values()) taken_at_value = taken;
    if (taken - taken_at_value > kLongestToken)
      throw BadText{"a value is longer than 64 MiB", taken_at_value};
    piece = more();
  }
};

// Keeps the tree told of how far the parser has read. It is only ever compared with the end.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  Unread* text;

  reference operator*() const { return text->piece.front(); }
  Cursor& operator++() {
    text->tree.offset = text->taken++;
    text->piece.remove_prefix(1);
    if (text->piece.empty() && text->more) text->take_next_piece();
    return *this;
  }
  bool operator==(const Cursor& /*end*/) const { return text->piece.empty(); }
};

struct JsonEvents {
  TreeBuilder& tree;

  bool add(Json value) {
    tree.add(std::move(value));
    return true;
  }
  bool open(Json container) {
    tree.open(std::move(container));
    return true;
  }
  bool close() {
    tree.shrink(tree.close());
    return true;
  }
  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(value); }
  bool binary(Json::binary_t& /*value*/) { return add(nullptr); }
  bool start_object(size_t /*size*/) { return open(Json::object()); }
  bool start_array(size_t /*size*/) { return open(Json::array()); }
  bool key(std::string& name) {
    tree.key(name);
    return true;
  }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool parse_error(size_t /*byte*/, const std::string& /*token*/, const Json::exception& error) {
    const std::string_view what = error.what();
    const size_t cause = what.find(" - ");
    if (cause == std::string_view::npos) throw BadText{"a number is too large", tree.offset};
    throw BadText{"it is not valid JSON: " + std::string(what.substr(cause + 3, 160)), tree.offset};
  }
};

}  // namespace

void parse_json(std::string_view text, TreeBuilder& tree, const MoreText& more) {
  Unread unread{text, more, tree};
  JsonEvents events{tree};
  Json::sax_parse(Cursor{&unread}, Cursor{&unread}, &events, Json::input_format_t::json,
                  /*strict=*/true, /*ignore_comments=*/true);
}

}  // namespace gpumem

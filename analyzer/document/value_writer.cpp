#include "analyzer/document/value_writer.h"

#include <utility>

#include "analyzer/document/yaml.h"

namespace gpumem {

void ValueWriter::put_line(size_t depth) {
  if (syntax_ == Syntax::json) text_.append("\n").append(2 * depth, ' ');
}

void ValueWriter::begin_member() {
  const bool is_first = std::exchange(open_.back().is_empty, false);
  if (syntax_ != Syntax::yaml) {
    if (!is_first) text_ += ',';
    return put_line(open_.size());
  }
  // The first member of an array's item goes on the line of its dash.
  const bool follows_key = open_.size() > 1 && !open_.end()[-2].is_array;
  if (is_first && follows_key) text_ += '\n';
  if (!is_first || follows_key) text_.append(2 * (open_.size() - 1), ' ');
  if (open_.back().is_array) text_ += "- ";
}

void ValueWriter::begin_value() {
  if (!std::exchange(has_begun_value_, false) && !open_.empty() && open_.back().is_array)
    begin_member();
}

void ValueWriter::end_value() {
  constexpr size_t kPiece = size_t{1} << 18;
  if (open_.empty() && syntax_ != Syntax::yaml) text_ += '\n';
  if (!open_.empty() && (is_remembering_ || text_.size() < kPiece)) return;
  write_(text_);
  text_.clear();
}

void ValueWriter::put_leaf(std::string_view text) {
  if (syntax_ == Syntax::yaml && !open_.empty() && !open_.back().is_array) text_ += ' ';
  text_ += text;
  if (syntax_ == Syntax::yaml) text_ += '\n';
}

void ValueWriter::open(bool is_array) {
  begin_value();
  open_.push_back({is_array});
  if (syntax_ != Syntax::yaml) text_ += is_array ? '[' : '{';
}

void ValueWriter::close() {
  const Level closed = open_.back();
  open_.pop_back();
  if (syntax_ != Syntax::yaml) {
    if (!closed.is_empty) put_line(open_.size());
    text_ += closed.is_array ? ']' : '}';
  } else if (closed.is_empty) {
    put_leaf(closed.is_array ? "[]" : "{}");
  }
  end_value();
}

void ValueWriter::key(std::string_view name) {
  begin_member();
  auto known = keys_.find(name);
  if (known == keys_.end())
    known =
        keys_.emplace(name, syntax_ == Syntax::yaml ? yaml_scalar(name) : json_scalar(name)).first;
  text_ += known->second;
  text_ += syntax_ == Syntax::json ? ": " : ":";
}

void ValueWriter::add(const Json& value) {
  if (value.is_structured()) {
    open(value.is_array());
    for (auto member = value.begin(); member != value.end(); ++member) {
      if (value.is_object()) key(member.key());
      add(*member);
    }
    return close();
  }
  begin_value();
  put_leaf(syntax_ == Syntax::yaml ? yaml_scalar(value) : json_scalar(value));
  end_value();
}

void ValueWriter::add_again(const void* identity, const std::function<void()>& add_value) {
  begin_value();
  known_.resize(std::max(known_.size(), open_.size() + 1));
  std::string& known = known_[open_.size()][identity];
  if (known.empty()) {
    const size_t start = text_.size();
    has_begun_value_ = is_remembering_ = true;
    add_value();
    is_remembering_ = false;
    known = text_.substr(start);
  } else {
    text_ += known;
  }
  end_value();
}

std::string json_scalar(const Json& value) {
  if (value.is_number_unsigned()) return std::to_string(value.get<uint64_t>());
  return value.is_null() ? "null" : value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string written_text(const std::function<void(const Writer&)>& produce) {
  std::string text;
  produce([&](std::string_view piece) { text += piece; });
  return text;
}

}  // namespace gpumem

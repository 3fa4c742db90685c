#include "analyzer/render/stack_json.h"

namespace gpumem::render {
namespace {

// No parser gives a binary value, so a file cannot forge one. Its subtype is 2N for stack N, and
// 2N + 1 for site N.
enum Marked : uint8_t { marked_stack, marked_site };

Json mark(Marked kind, size_t number) { return Json::binary({}, 2 * number + kind); }

std::optional<size_t> number_in_mark(const Json& json, Marked kind) {
  if (!json.is_binary() || json.get_binary().subtype() % 2 != kind) return std::nullopt;
  return json.get_binary().subtype() / 2;
}

const Json& list_in(const Json& object, const JsonPlace& place) {
  const auto found = object.find(std::string(place.name));
  if (found == object.end() || !found->is_array()) throw Error("{} is missing", place.text());
  return *found;
}

size_t number_among(const Json& json, size_t count, const char* list, const JsonPlace& place) {
  if (json.is_number_unsigned() && json.get<size_t>() < count) return json.get<size_t>();
  throw Error("{} is not the number of one of the file's {} \"{}\"", place.text(), count, list);
}

}  // namespace

size_t StackNumbers::number_of(const report::Stack& stack) {
  const auto [entry, is_new] = numbers_.try_emplace(stack, stacks_.size());
  if (is_new) stacks_.push_back(&entry->first);
  return entry->second;
}

void StackNumbers::write(ValueWriter& out) const {
  std::unordered_map<const report::Frame*, size_t> numbers;
  out.key("frames");
  out.open_array();
  for (const report::Stack* stack : stacks_) {
    for (const report::Frame& frame : *stack) {
      if (numbers.try_emplace(&frame, numbers.size()).second) write_value(out, frame, nullptr);
    }
  }
  out.close();
  out.key("stacks");
  out.open_array();
  for (const report::Stack* stack : stacks_) {
    out.open_array();
    for (const report::Frame& frame : *stack) out.add(numbers.at(&frame));
    out.close();
  }
  out.close();
}

void StackWriter::operator()(ValueWriter& out, const report::Stack& stack) const {
  if (table != nullptr) return out.add(table->number_of(stack));
  out.open_array();
  for (const report::Frame& frame : stack)
    out.add_again(&frame, [&] { write_value(out, frame, nullptr); });
  out.close();
}

Shrinker StackReader::shrinker() {
  return [this](std::string_view key, Json& value) {
    try {
      if (key == "stack") {
        take_stack(value);
      } else if (value.contains("bytes") && value.contains("stack") && value["stack"].is_binary()) {
        take_site(value);
      }
    } catch (const Error&) {
      return;  // it is read again later, when its place can be named
    }
  };
}

void StackReader::take_stack(Json& json) {
  report::Stack stack;
  decode_json(json, stack, JsonPlace(), nullptr);
  stacks_.push_back(*distinct_.emplace(std::move(stack)).first);
  json = mark(marked_stack, stacks_.size() - 1);
}

void StackReader::take_site(Json& json) {
  report::Site site;
  decode_json(json, site, JsonPlace(), *this);
  sites_.push_back(std::move(site));
  json = mark(marked_site, sites_.size() - 1);
}

void StackReader::read_table(const Json& compact, const JsonPlace& root) {
  const JsonPlace frames_place{"frames", &root};
  const JsonPlace stacks_place{"stacks", &root};
  report::Stack frames;
  decode_json(list_in(compact, frames_place), frames, frames_place, nullptr);
  std::vector<report::SharedStack>& table = table_.emplace();
  for (const Json& numbers : list_in(compact, stacks_place)) {
    const JsonPlace place{"", &stacks_place, table.size()};
    if (!numbers.is_array()) throw Error("{} is not a list", place.text());
    report::Stack stack;
    for (const Json& number : numbers)
      stack.append(
          frames[number_among(number, frames.size(), "frames", {"", &place, stack.size()})]);
    table.emplace_back(std::move(stack));
  }
}

bool StackReader::operator()(const Json& json, report::SharedStack& stack,
                             const JsonPlace& place) const {
  if (const std::optional<size_t> number = number_in_mark(json, marked_stack)) {
    stack = stacks_[*number];
    return true;
  }
  if (table_) stack = (*table_)[number_among(json, table_->size(), "stacks", place)];
  return table_.has_value();
}

bool StackReader::operator()(const Json& json, report::Stack& stack, const JsonPlace& place) const {
  report::SharedStack shared;
  if (!(*this)(json, shared, place)) return false;
  stack = shared;
  return true;
}

bool StackReader::operator()(const Json& json, report::Site& site,
                             const JsonPlace& /*place*/) const {
  const std::optional<size_t> number = number_in_mark(json, marked_site);
  if (number) site = sites_[*number];
  return number.has_value();
}

}  // namespace gpumem::render

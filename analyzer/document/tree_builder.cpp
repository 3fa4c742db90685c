#include "analyzer/document/tree_builder.h"

#include <fmt/format.h>

#include <utility>

namespace gpumem {

// Keys are looked up one by one.
constexpr size_t kMostKeys = 10'000;

void TreeBuilder::arrive(const std::string& step) {
  const size_t level = open_.size() - 1;
  steps_followed_ = std::min(steps_followed_, level);
  if (steps_followed_ < level || level >= sought_.size() || sought_[level] != step) return;
  ++steps_followed_;
  found_offset_ = offset;
}

void TreeBuilder::key(std::string name) {
  Json& object = *open_.back();
  if (object.contains(name))
    throw BadText{fmt::format("the key '{}' appears twice", name.substr(0, 200)), offset};
  if (object.size() == kMostKeys)
    throw BadText{fmt::format("an object has more than {} keys", kMostKeys), offset};
  arrive(name);
  slot_ = &object[std::move(name)];
}

Json& TreeBuilder::place(Json value) {
  ++values_;
  if (++values_kept_ > most_values_)
    throw BadText{fmt::format("it has more than {} million values", most_values_ / 1'000'000),
                  offset};
  if (open_.empty()) return root_ = std::move(value);
  if (wants_key()) throw BadText{"a key is not text; put it in quotes", offset};
  if (slot_ != nullptr) return *std::exchange(slot_, nullptr) = std::move(value);
  if (!sought_.empty()) arrive(std::to_string(open_.back()->size()));
  return open_.back()->emplace_back(std::move(value));
}

void TreeBuilder::open(Json container) {
  // The library copies and destroys nested values by recursion.
  if (open_.size() == kDeepest)
    throw BadText{fmt::format("it nests deeper than {}", kDeepest), offset};
  // An object copies its members when it grows, since their keys are constant.
  if (container.is_object() && shrinker_) container.get_ref<Json::object_t&>().reserve(5);
  open_.push_back(&place(std::move(container)));
  kept_at_opening_[open_.size() - 1] = values_kept_;
}

Json& TreeBuilder::close() {
  Json& closed = *open_.back();
  open_.pop_back();
  return closed;
}

void TreeBuilder::shrink(Json& closed) {
  if (!shrinker_ || open_.empty()) return;
  const auto* parent = open_.back()->get_ptr<const Json::object_t*>();
  shrinker_(parent != nullptr ? std::string_view(parent->back().first) : "", closed);
  if (!closed.is_structured()) values_kept_ = kept_at_opening_[open_.size()];
}

}  // namespace gpumem

// Builds a JSON value from a parser's events, within limits that keep a bad file cheap.
#pragma once

#include <array>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace gpumem {

using Json = nlohmann::ordered_json;

// The keys and indexes that lead from the root to a value.
using Route = std::vector<std::string>;

// Thrown by the parsers. `offset` is a byte of the text.
struct BadText {
  std::string why;
  size_t offset;
};

// Gives a parser the next piece of a text, which is empty at the end.
using MoreText = std::function<std::string_view()>;

// May put a smaller value in the place of an object or an array that has just been read. `key` is
// empty for an array's item.
using Shrinker = std::function<void(std::string_view key, Json& value)>;

class TreeBuilder {
 public:
  static constexpr size_t kDeepest = 64;
  static constexpr size_t kMostValues = 8'000'000;

  // It notes where in the text `sought` is, or else as much of that route as there is.
  explicit TreeBuilder(Route sought, Shrinker shrinker = {}, size_t most_values = kMostValues)
      : sought_(std::move(sought)), shrinker_(std::move(shrinker)), most_values_(most_values) {}

  // Where the parser is.
  size_t offset = 0;

  bool wants_key() const { return !open_.empty() && open_.back()->is_object() && slot_ == nullptr; }
  void key(std::string name);
  void add(Json value) { place(std::move(value)); }
  void open(Json container);
  // Valid until the next call.
  Json& close();
  // Hands what close() gave to the shrinker. If that makes it one value, it counts as one.
  void shrink(Json& closed);

  size_t depth() const { return open_.size(); }
  size_t values() const { return values_; }
  Json& root() { return root_; }
  size_t found_offset() const { return found_offset_; }

 private:
  Json& place(Json value);
  void arrive(const std::string& step);

  Json root_;
  size_t values_ = 0;
  size_t values_kept_ = 0;
  std::vector<Json*> open_;
  std::array<size_t, kDeepest> kept_at_opening_{};
  Json* slot_ = nullptr;  // of the last key, until its value comes
  Route sought_;
  Shrinker shrinker_;
  size_t most_values_;
  size_t steps_followed_ = 0;  // of `sought_`, by the route to the latest value
  size_t found_offset_ = 0;
};

}  // namespace gpumem

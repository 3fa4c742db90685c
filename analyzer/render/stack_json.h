// Stacks in a report's file, of which they are nearly all. A frame's text is made once, and a stack
// is held once however often it is read.
#pragma once

#include <unordered_set>

#include "analyzer/document/struct_writer.h"
#include "analyzer/render/site_json.h"

namespace gpumem::render {

// The compact form's "frames" and "stacks".
class StackNumbers {
 public:
  size_t number_of(const report::Stack& stack);
  void write(ValueWriter& out) const;

 private:
  std::unordered_map<report::Stack, size_t, report::Stack::Hash> numbers_;
  std::vector<const report::Stack*> stacks_;
};

// An `own` for write_value().
struct StackWriter {
  StackNumbers* table = nullptr;

  void operator()(ValueWriter& out, const report::Stack& stack) const;
};

// An `own` for decode_json().
class StackReader {
 public:
  // Takes each sound stack and site out of the tree as it is parsed, and leaves a mark.
  Shrinker shrinker();
  void read_table(const Json& compact, const JsonPlace& root);

  bool operator()(const Json& json, report::SharedStack& stack, const JsonPlace& place) const;
  bool operator()(const Json& json, report::Stack& stack, const JsonPlace& place) const;
  bool operator()(const Json& json, report::Site& site, const JsonPlace& place) const;

 private:
  void take_stack(Json& json);
  void take_site(Json& json);

  std::unordered_set<report::SharedStack, report::Stack::Hash> distinct_;
  std::deque<report::SharedStack> stacks_;
  std::deque<report::Site> sites_;
  std::optional<std::vector<report::SharedStack>> table_;
};

}  // namespace gpumem::render

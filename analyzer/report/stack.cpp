#include "analyzer/report/stack.h"

#include <algorithm>
#include <unordered_set>

namespace gpumem::report {
namespace {

struct FrameHash {
  using is_transparent = void;
  size_t operator()(const Frame& frame) const {
    using Hash = std::hash<std::optional<std::string>>;
    size_t hash = std::hash<std::string>()(frame.function);
    for (const size_t part : {Hash()(frame.file), Hash()(frame.library), Hash()(frame.language),
                              size_t{frame.line.value_or(0)}})
      hash = hash * 31 + part;
    return hash;
  }
};

}  // namespace

const KeptFrame& KeptFrame::of(const Frame& frame) {
  static std::unordered_set<KeptFrame, FrameHash, std::equal_to<>> kept;
  const auto found = kept.find(frame);
  return found != kept.end() ? *found : *kept.insert({frame, kept.size()}).first;
}

std::strong_ordering Stack::operator<=>(const Stack& other) const {
  const auto [own, others] = std::ranges::mismatch(frames_, other.frames_);
  if (own == frames_.end() || others == other.frames_.end()) return size() <=> other.size();
  return **own <=> **others;
}

size_t Stack::Hash::operator()(const Stack& stack) const {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(stack.frames_.data()), stack.size() * sizeof(void*)});
}

}  // namespace gpumem::report

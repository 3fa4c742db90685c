// A stack of calls. A report may have millions of frames, of which some thousands differ, so each
// distinct frame is kept once for the life of the process, and a stack is a list of pointers.
#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace gpumem::report {

struct Frame {
  std::string function;
  std::optional<std::string> file;
  std::optional<uint64_t> line;
  std::optional<std::string> library;
  std::optional<std::string> language = {};  // "python"; none for native code

  bool is_nameless() const {
    return library && function.starts_with(*library) &&
           std::string_view(function).substr(library->size()).starts_with("+0x");
  }
  auto operator<=>(const Frame&) const = default;
};

// The one that is kept. Only the main thread makes them.
struct KeptFrame : Frame {
  static const KeptFrame& of(const Frame& frame);

  size_t number = 0;  // from 0, in the order of their making
};

// `compute(frame)`, worked out once for each frame.
template <auto compute>
const auto& remembered(const KeptFrame& frame) {
  static std::deque<std::optional<decltype(compute(frame))>> answers;
  if (answers.size() <= frame.number) answers.resize(frame.number + 1);
  auto& answer = answers[frame.number];
  return answer ? *answer : answer.emplace(compute(frame));
}

// Innermost first. It compares as the list of its frames does.
class Stack {
  using Pointers = std::vector<const KeptFrame*>;

 public:
  struct Iterator {
    using iterator_category = std::random_access_iterator_tag;
    using value_type = KeptFrame;
    using difference_type = ptrdiff_t;
    using pointer = const KeptFrame*;
    using reference = const KeptFrame&;

    Pointers::const_iterator at;

    reference operator*() const { return **at; }
    pointer operator->() const { return *at; }
    reference operator[](ptrdiff_t index) const { return *at[index]; }
    Iterator& operator+=(ptrdiff_t count) { return at += count, *this; }
    Iterator& operator-=(ptrdiff_t count) { return *this += -count; }
    Iterator& operator++() { return *this += 1; }
    Iterator& operator--() { return *this -= 1; }
    Iterator operator++(int) { return {at++}; }
    Iterator operator--(int) { return {at--}; }
    friend Iterator operator+(Iterator from, ptrdiff_t count) { return from += count; }
    friend Iterator operator+(ptrdiff_t count, Iterator from) { return from += count; }
    friend Iterator operator-(Iterator from, ptrdiff_t count) { return from -= count; }
    friend ptrdiff_t operator-(Iterator to, Iterator from) { return to.at - from.at; }
    auto operator<=>(const Iterator&) const = default;
  };
  using value_type = Frame;

  Stack() = default;
  Stack(std::initializer_list<Frame> frames) {
    for (const Frame& frame : frames) push_back(frame);
  }
  Stack(Iterator first, Iterator last) : frames_(first.at, last.at) {}

  Iterator begin() const { return {frames_.begin()}; }
  Iterator end() const { return {frames_.end()}; }
  auto rbegin() const { return std::make_reverse_iterator(end()); }
  auto rend() const { return std::make_reverse_iterator(begin()); }
  bool empty() const { return frames_.empty(); }
  size_t size() const { return frames_.size(); }
  const KeptFrame& operator[](size_t index) const { return *frames_[index]; }
  const KeptFrame& front() const { return *frames_.front(); }
  const KeptFrame& back() const { return *frames_.back(); }

  void push_back(const Frame& frame) { frames_.push_back(&KeptFrame::of(frame)); }
  void append(const Stack& outer) {
    frames_.insert(frames_.end(), outer.frames_.begin(), outer.frames_.end());
  }
  // For a frame of another stack, which need not be looked up.
  void append(const KeptFrame& frame) { frames_.push_back(&frame); }
  void pop_back() { frames_.pop_back(); }
  void keep_innermost(size_t most) { frames_.resize(std::min(most, size())); }

  Stack those(auto is_wanted) const {
    Stack some;
    some.frames_.reserve(size());
    for (const KeptFrame& frame : *this) {
      if (is_wanted(frame)) some.append(frame);
    }
    return some;
  }

  bool operator==(const Stack&) const = default;
  std::strong_ordering operator<=>(const Stack& other) const;
  struct Hash {
    size_t operator()(const Stack& stack) const;
  };

 private:
  Pointers frames_;
};

// A stack that never changes, so that its copies cost nothing: every rank of a job has the same
// few hundred, in several lists.
class SharedStack {
 public:
  SharedStack() = default;
  // NOLINTBEGIN(google-explicit-constructor): it stands wherever a Stack does.
  SharedStack(Stack frames) : frames_(std::make_shared<const Stack>(std::move(frames))) {}
  operator const Stack&() const { return frames(); }
  // NOLINTEND(google-explicit-constructor)

  const Stack& frames() const {
    static const Stack none;
    return frames_ ? *frames_ : none;
  }
  bool empty() const { return frames().empty(); }
  auto begin() const { return frames().begin(); }
  auto end() const { return frames().end(); }
  bool operator==(const SharedStack& other) const {
    return frames_ == other.frames_ || frames() == other.frames();
  }

 private:
  std::shared_ptr<const Stack> frames_;
};

}  // namespace gpumem::report

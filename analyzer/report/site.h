// Who holds memory: a place in the code, in a scope.
#pragma once

#include <cstdint>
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

  bool is_nameless() const { return library && function.starts_with(*library + "+0x"); }
  auto operator<=>(const Frame&) const = default;
};

// Innermost first.
using Stack = std::vector<Frame>;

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

 private:
  std::shared_ptr<const Stack> frames_;
};

// With no stack, bytes whose holder is not known.
struct Site {
  uint64_t bytes = 0;
  std::optional<uint64_t> count;
  std::optional<std::string> library;
  std::optional<std::string> scope;
  SharedStack stack;
};

// Largest first.
using Sites = std::vector<Site>;

inline uint64_t bytes_of(const Sites& sites) {
  uint64_t bytes = 0;
  for (const Site& site : sites) bytes += site.bytes;
  return bytes;
}

}  // namespace gpumem::report

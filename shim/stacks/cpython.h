// Reads the calling thread's Python frames, without the GIL: most allocations are made without it,
// and a thread's own frames cannot change while it is here.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "gpumem/base/vec.h"

namespace gpumem::shim {

struct PythonFrame {
  const char* code;  // its code object
  uint32_t offset;   // of its instruction, in bytes
  bool is_entry;     // the outermost of one native call of the evaluator
  const char* frame;
};

// A str's characters, each `width` bytes wide.
struct PythonText {
  std::string_view bytes;
  unsigned width;

  bool append_utf8(Vec<char>& out) const;
};

// All that a code object's frames' names and lines depend on.
struct PythonCode {
  std::string_view first_line;
  PythonText file;
  PythonText name;
  std::string_view line_table;

  std::array<std::string_view, 4> parts() const {
    return {first_line, name.bytes, file.bytes, line_table};
  }
};

class CPython {
 public:
  static constexpr size_t kDeepest = 256;

  // Null if the process has none. It asks the loader the first time, so not under the lock.
  [[gnu::noinline]] static const CPython* find();

  // For before the first allocation: it asks the loader at its first call only, and leaves find()
  // free to discover one that is loaded later.
  static const CPython* find_early();

  // Empty if its frames can be read.
  const char* obstacle() const { return obstacle_; }

  // Innermost first. A deeper stack loses its outer end.
  [[gnu::noinline]] void walk(Vec<PythonFrame>& frames) const;
  PythonCode describe(const char* code) const;
  PythonText name(const char* code) const;
  // 0 if it has none.
  uint32_t line(const PythonFrame& frame) const;
  // Where its variables lie.
  const char* locals(const PythonFrame& frame) const;
  // Null if that has been deleted.
  const char* argument(const PythonFrame& frame, int index) const;

  // Whether the function's own name is that, in whatever class.
  bool is_named(const PythonFrame& frame, std::string_view wanted) const;
  // Whether the calling thread is in threading.Thread.start.
  bool is_starting_thread() const;

  bool is_running() const { return is_initialized_() != 0 && is_finalizing_() == 0; }
  static const char* type_of(const char* object);
  static std::string_view name_of_type(const char* type);

  struct Layout;

 private:
  void choose_layout(unsigned long version);
  PythonText text(const char* object) const;

  const Layout* layout_ = nullptr;
  void (*walk_from_)(const char* thread, const char* code_type, Vec<PythonFrame>&) = nullptr;
  const char* code_type_ = nullptr;
  int (*is_initialized_)() = nullptr;
  int (*is_finalizing_)() = nullptr;
  const char* (*thread_state_)() = nullptr;
  int (*line_at_)(const char*, int) = nullptr;
  char obstacle_[128] = {};
};

}  // namespace gpumem::shim

// Numbers the stacks and their modules, and records each once. Callers hold the process's lock.
#pragma once

#include <optional>

#include "shim/base/interner.h"
#include "shim/record/recorder.h"
#include "shim/stacks/makers.h"
#include "shim/stacks/modules.h"
#include "shim/stacks/python_table.h"

namespace gpumem::shim {

class StackTable {
 public:
  explicit StackTable(Recorder& recorder) : recorder_(recorder), python_(recorder) {}

  // Takes the thread's Python frames too, if there is an interpreter. The key is good while the
  // lock is held.
  std::string_view key_of(std::string_view trace, const CPython* python, format::StackId start) {
    return python == nullptr ? trace : key_with_python(trace, *python, start);
  }
  std::optional<format::StackId> find(std::string_view key) {
    const std::optional<uint32_t> number = traces_.find(key);
    return number ? std::optional(stack_of_trace_[*number]) : std::nullopt;
  }

  // After key_of(). None without memory, or if the stack has no frame of the program's.
  format::StackId add(const Located& located, const CPython* python, bool wants_native);
  void remember(std::string_view key, format::StackId stack);

  // `caller` with one more frame, of a function that has none on any thread. Without room for
  // names it is `caller` itself.
  format::StackId add_callee(format::StackId caller, std::string_view function,
                             std::string_view file);

  // The calling thread's Python frames alone, for other stacks to go on with.
  format::StackId add_start(const CPython& python);
  // The calling thread's Python frames have started that thread, or made that work item.
  void note_thread(const CPython& python, uint64_t thread) {
    python_.thread_starts.set(thread, add_start(python));
  }
  void note_work(const CPython& python, uint64_t item) {
    python_.work_starts.set(item, add_start(python));
  }

  // Given loaded_modules(): whether the addresses of one that was in a stack may now come to mean
  // other code. They have then been forgotten.
  bool forget_unloaded(const format::Encoder& loaded);

  MakingCache makings;

 private:
  format::StackId intern(const format::Encoder& record, format::StackId start);
  std::string_view key_with_python(std::string_view trace, const CPython& python,
                                   format::StackId start);
  uint32_t module(format::Bytes identity, uint64_t address);

  Recorder& recorder_;
  PythonTable python_;
  Vec<char> key_;
  Interner traces_;
  Vec<format::StackId> stack_of_trace_;
  Interner stacks_;
  FlatMap<uint32_t> generations_;  // by StackId: how many starts lie behind it
  Interner modules_;
  FlatMap<bool> loaded_;  // by number in modules_
};

}  // namespace gpumem::shim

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

  // A trace keeps its number for good, since that stands for its addresses and not their meaning.
  // A new one gets none without room for names.
  [[gnu::noinline]] void give_number(Trace& trace);
  // For a trace that may have only its number.
  void give_frames(Trace& trace) const;

  // `trace` is the native stack's number. It takes the thread's Python frames too, if there is an
  // interpreter. The key is good while the lock is held.
  struct Key {
    std::optional<uint32_t> trace;
    std::string_view with_python;  // empty without an interpreter
  };
  Key key_of(std::optional<uint32_t> trace, const CPython* python, format::StackId start) {
    return {trace, python != nullptr ? key_with_python(trace.value_or(0), *python, start) : ""};
  }
  std::optional<format::StackId> find(Key key) {
    const bool has_python = key.trace && !key.with_python.empty();
    const std::optional<uint32_t> number = has_python ? keys_.find(key.with_python) : key.trace;
    const Stacks& stacks = has_python ? stacks_by_key_ : stacks_by_trace_;
    return number && *number < stacks.size() ? stacks[*number] : std::nullopt;
  }

  // After key_of(). None without memory, or if the stack has no frame of the program's.
  format::StackId add(const Located& located, const CPython* python, bool wants_native);
  void remember(Key key, format::StackId stack);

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
  using Stacks = Vec<std::optional<format::StackId>>;

  format::StackId intern(const format::Encoder& record, format::StackId start);
  std::string_view key_with_python(uint64_t trace, const CPython& python, format::StackId start);
  uint32_t module(format::Bytes identity, uint64_t address);

  Recorder& recorder_;
  PythonTable python_;
  Vec<char> key_;
  Interner traces_;
  Interner keys_;
  Stacks stacks_by_key_;
  Stacks stacks_by_trace_;  // without an interpreter
  Interner stacks_;
  FlatMap<uint32_t> generations_;  // by StackId: how many starts lie behind it
  Interner modules_;
  FlatMap<bool> loaded_;  // by number in modules_
};

}  // namespace gpumem::shim

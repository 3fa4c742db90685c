// Numbers Python's code objects and frames, and records each frame once. Callers hold the process's
// lock.
#pragma once

#include "shim/base/interner.h"
#include "shim/record/recorder.h"
#include "shim/stacks/cpython.h"

namespace gpumem::shim {

class PythonTable {
 public:
  explicit PythonTable(Recorder& recorder) : recorder_(recorder) {}

  // Takes the calling thread's frames, and adds to `key` bytes that tell them from any others.
  // `start` is the stack that their work is for, if that is known. False without memory.
  bool take(const CPython& python, Vec<char>& key, format::StackId start = format::StackId::none);
  // Adds those frames to a stack's record.
  void encode(const CPython& python, format::Encoder& stack);
  // Adds one frame. False without memory.
  bool encode(const format::record::PythonFrame& frame, bool is_entry, format::Encoder& stack);
  // The stack that started the work of those frames, or else their thread.
  format::StackId start() const { return start_; }

  FlatMap<format::StackId> thread_starts;  // by pthread_t
  FlatMap<format::StackId> work_starts;    // by the address of an executor's work item

 private:
  struct Code {
    uint32_t number;
    uint64_t deaths;  // of code objects, when its contents were last compared
  };

  format::StackId find_start(const CPython& python);
  [[gnu::noinline]] const Code* look_at(const CPython& python, const char* code, uint64_t deaths);

  Recorder& recorder_;
  Vec<PythonFrame> taken_;
  format::StackId start_ = format::StackId::none;
  Interner codes_;           // by content, since a code object's address is used again
  FlatMap<Code> addresses_;  // what was last there
  Interner frames_;
  Vec<char> scratch_;
};

}  // namespace gpumem::shim

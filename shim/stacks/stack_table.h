// Numbers the stacks and their modules, and records each once. Callers hold the process's lock.
#pragma once

#include <optional>

#include "shim/base/interner.h"
#include "shim/record/recorder.h"
#include "shim/stacks/modules.h"

namespace gpumem::shim {

class StackTable {
 public:
  explicit StackTable(Recorder& recorder) : recorder_(recorder) {}

  std::optional<format::StackId> find(const Trace& trace) {
    const std::optional<uint32_t> number = traces_.find(trace.bytes());
    return number ? std::optional(stack_of_trace_[*number]) : std::nullopt;
  }

  // None without memory, or if the stack has no frame of the program's.
  format::StackId add(const Located& located);
  void remember(const Trace& trace, format::StackId stack);

  // Given loaded_modules(): whether the addresses of one that was in a stack may now come to mean
  // other code. They have then been forgotten.
  bool forget_unloaded(const format::Encoder& loaded);

 private:
  uint32_t module(format::Bytes identity, uint64_t address);

  Recorder& recorder_;
  Interner traces_;
  Vec<format::StackId> stack_of_trace_;
  Interner stacks_;
  Interner modules_;
  FlatMap<bool> loaded_;  // by number in modules_
};

}  // namespace gpumem::shim

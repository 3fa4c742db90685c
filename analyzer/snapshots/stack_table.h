// The distinct stacks of a snapshot, with the frames that tell something.
#pragma once

#include <map>
#include <unordered_map>

#include "analyzer/capture/summary.h"

namespace gpumem::snapshots {

class StackTable {
 public:
  static constexpr size_t kDeepest = 512;

  // Its number. Nothing for the interpreter's, the C library's and those that take the stack.
  std::optional<uint32_t> add_frame(std::string_view name, std::string_view file, uint64_t line);
  // Innermost first. Throws if the stacks become too many to report.
  format::StackId add_stack(const std::u32string& numbers);
  // A stack of one frame that stands for no code.
  format::StackId add_label(const std::string& label);

  bool is_in_backward_pass(format::StackId stack) const {
    return stack != format::StackId::none && in_backward_pass_[index_of(stack)];
  }
  void move_into(capture::Summary& summary);

 private:
  uint32_t number_of(report::Frame frame);

  std::vector<report::Frame> frames_;
  std::vector<capture::StackRecord> stacks_;
  std::vector<bool> in_backward_pass_;
  std::map<report::Frame, uint32_t> frame_numbers_;
  std::unordered_map<std::u32string, format::StackId> stack_numbers_;
  uint64_t bytes_ = 0;  // that a report takes for them
};

}  // namespace gpumem::snapshots

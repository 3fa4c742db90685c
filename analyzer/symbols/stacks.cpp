#include "analyzer/symbols/stacks.h"

#include <algorithm>
#include <cctype>

namespace gpumem::symbols {
namespace {

using report::Frame;

bool is_in_cuda_library(const Frame& frame) {
  const std::string library = frame.library.value_or("");
  // UCX's hooks get between any caller and the driver.
  return library.starts_with("libucm_cuda.so") || library.starts_with("libcuda.so") ||
         library.starts_with("libcudart.so") || library.starts_with("libcudart-") ||
         (library == "libgpumem-stand-ins.so" && frame.function.find("sim::") != std::string::npos);
}

// NVIDIA's static runtime has no debug information, and hides the names of its inner functions.
bool is_inside_static_runtime(const Frame& frame) {
  return !frame.file &&
         (frame.function.starts_with("libcudart_static_") ||
          frame.function.starts_with("__cudart") || frame.function.starts_with("cudart::"));
}

bool may_be_inside_static_runtime(const Frame& frame) {
  return is_inside_static_runtime(frame) || frame.is_nameless();
}

bool is_runtime_entry(const Frame& frame) {
  const std::string& name = frame.function;
  return !frame.file && name.starts_with("cuda") && name.find('(') == std::string::npos &&
         std::isupper(static_cast<unsigned char>(name[4])) != 0;
}

// Such as the cudaMalloc that takes any type of pointer, or the inline part of our own API.
bool is_header_wrapper(const Frame& frame) {
  if (frame.function.starts_with("gpumem_pool_allocate")) return true;
  return frame.file ? frame.file->ends_with("/cuda_runtime.h")
                    : frame.function.starts_with("cudaError cuda");
}

bool is_evaluator(const Frame& frame) { return frame.function == "_PyEval_EvalFrameDefault"; }

// Which of these lie between two Python frames depends on how warm the code is.
bool is_inside_interpreter(const Frame& frame) {
  const std::string library = frame.library.value_or("");
  return library.starts_with("python") || library.starts_with("libpython") ||
         frame.function.starts_with("_Py") ||
         (frame.function.starts_with("Py") &&
          std::isupper(static_cast<unsigned char>(frame.function[2])) != 0);
}

// The simulator's Python part runs within PyTorch's dispatcher.
bool is_simulators(const Frame& frame) {
  return frame.language && frame.file && frame.file->find("/gpumem_values/") != std::string::npos;
}

// Each call of the evaluator gives way to the Python frames that it runs. Those whose call was not
// found, as beyond the end of a deep stack, come last.
report::Stack with_python(const report::Stack& native, const capture::Summary& process,
                          const capture::StackRecord& record) {
  report::Stack merged;
  auto next = record.python.begin();
  for (const report::KeptFrame& frame : native) {
    if (!remembered<is_inside_interpreter>(frame)) merged.append(frame);
    for (bool more = is_evaluator(frame); more && next != record.python.end(); ++next) {
      merged.push_back(process.python_frames[next->number]);
      more = !next->is_entry;
    }
  }
  for (; next != record.python.end(); ++next) merged.push_back(process.python_frames[next->number]);
  return merged.those(
      [](const report::KeptFrame& frame) { return !remembered<is_simulators>(frame); });
}

}  // namespace

void drop_runtime_frames(report::Stack& stack) {
  const auto past_libraries = std::ranges::find_if_not(stack, is_in_cuda_library);
  auto first = std::find_if_not(past_libraries, stack.end(), is_inside_static_runtime);
  const auto entry = std::find_if_not(first, stack.end(), may_be_inside_static_runtime);
  if (entry != past_libraries && entry != stack.end() && is_runtime_entry(*entry))
    first = entry + 1;
  first = std::find_if_not(first, stack.end(), is_header_wrapper);
  if (first != stack.end()) stack = {first, stack.end()};
}

bool is_answered_by_simulator(const capture::Summary& process, format::StackId stack) {
  if (stack == format::StackId::none) return false;
  return std::ranges::any_of(process.stacks[index_of(stack)].python, [&](const auto& call) {
    const Frame& frame = process.python_frames[call.number];
    return frame.file && frame.file->ends_with("/gpumem_values/reads.py");
  });
}

report::Stack named_stack(const SymbolStore& store, const capture::Summary& process,
                          format::StackId stack) {
  report::Stack frames;
  if (stack == format::StackId::none) return frames;
  const capture::StackRecord& record = process.stacks[index_of(stack)];
  for (const capture::FrameRecord frame : record.native)
    frames.append(store.frames(process, frame));
  drop_runtime_frames(frames);
  return record.python.empty() ? frames : with_python(frames, process, record);
}

}  // namespace gpumem::symbols

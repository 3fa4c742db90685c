#include "analyzer/symbols/stacks.h"

#include <algorithm>
#include <cctype>

namespace gpumem::symbols {
namespace {

using report::Frame;

bool is_in_cuda_library(const Frame& frame) {
  const std::string library = frame.library.value_or("");
  return library.starts_with("libcuda.so") || library.starts_with("libcudart.so") ||
         library.starts_with("libcudart-");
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

}  // namespace

void drop_runtime_frames(report::Stack& stack) {
  const auto past_libraries = std::ranges::find_if_not(stack, is_in_cuda_library);
  auto first = std::find_if_not(past_libraries, stack.end(), is_inside_static_runtime);
  const auto entry = std::find_if_not(first, stack.end(), may_be_inside_static_runtime);
  if (entry != past_libraries && entry != stack.end() && is_runtime_entry(*entry))
    first = entry + 1;
  first = std::find_if_not(first, stack.end(), is_header_wrapper);
  if (first != stack.end()) stack.erase(stack.begin(), first);
}

report::Stack named_stack(const SymbolStore& store, const capture::Summary& process,
                          format::StackId stack) {
  report::Stack frames;
  if (stack == format::StackId::none) return frames;
  for (const capture::FrameRecord frame : process.stacks[index_of(stack)]) {
    std::ranges::move(store.frames(process, frame), std::back_inserter(frames));
  }
  drop_runtime_frames(frames);
  return frames;
}

}  // namespace gpumem::symbols

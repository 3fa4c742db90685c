#include "analyzer/replay/block_source.h"

#include <algorithm>

namespace gpumem::replay {
namespace {

bool gathers_weights(const report::Frame& frame) {
  const std::string file = frame.file.value_or("");
  if (file.find("/fsdp/") == file.npos && file.find("/deepspeed/runtime/zero/") == file.npos)
    return false;
  constexpr const char* kWords[] = {"all_gather", "allgather", "unshard"};
  const std::string& name = frame.function;
  return name.find("grad") == name.npos && name.find("view") == name.npos &&
         std::ranges::any_of(kWords,
                             [&](const char* word) { return name.find(word) != name.npos; });
}

}  // namespace

BlockSource block_source(const capture::Summary& process, const report::Stack& stack) {
  BlockSource source;
  for (const report::KeptFrame& frame : stack) {
    if (!frame.language) {
      source.is_workspace |= frame.function.starts_with("at::cuda::getCUDABlas") ||
                             frame.function.starts_with("at::cuda::getCurrentCUDABlas");
      continue;
    }
    source.gathers_weights |= report::remembered<gathers_weights>(frame);
    if (source.compiled != nullptr || process.compiled_lines.empty()) continue;
    const auto line =
        process.compiled_lines.find({frame.file.value_or(""), frame.line.value_or(0)});
    if (line != process.compiled_lines.end()) source.compiled = &line->second;
  }
  return source;
}

}  // namespace gpumem::replay

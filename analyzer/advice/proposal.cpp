#include "analyzer/advice/proposal.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyzer/base/strings.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/table.h"
#include "gpumem/format/data_types.h"

namespace gpumem::advice {

uint32_t largest_of(const Story& story, const Edit& edit, std::optional<Pass> likeliest) {
  return std::ranges::max_element(edit.changes, {},
                                  [&](const auto& change) {
                                    const Block& block = story.blocks[change.first];
                                    return std::pair(block.pass == likeliest, block.size);
                                  })
      ->first;
}

std::string place_text(const report::Frame& frame) {
  if (!frame.file || !frame.line) return render::frame_text(frame);
  return fmt::format("{}:{}", Path(*frame.file).filename().string(), *frame.line);
}

std::string place_text(const report::Stack& stack) {
  return stack.empty() ? "an unknown place" : place_text(report::telling_frames(stack).front());
}

report::Frame frame_beside(const report::Stack& stack, const report::Stack& other) {
  if (stack.empty()) return {"an unknown place", {}, {}, {}, "python"};
  const report::Stack own = report::telling_frames(stack);
  const report::Stack others = report::telling_frames(other);
  const auto parting =
      std::mismatch(own.rbegin(), own.rend(), others.rbegin(), others.rend()).first;
  return parting != own.rend() ? *parting : own.front();
}

std::string place_text(const report::Stack& stack, const report::Stack& beside) {
  if (stack.empty() || beside.empty()) return place_text(stack);
  const report::Frame frame = frame_beside(stack, beside);
  return frame.line && frame.file && frame.file == report::telling_frames(beside).front().file
             ? fmt::format("line {}", *frame.line)
             : place_text(frame);
}

std::string code_text(const std::string& name) { return "`" + render::shortened(name, 80) + "`"; }

std::string tensor_text(const Story& story, const std::string& name, const Block& block,
                        size_t count) {
  const capture::ShapeRecord* shape = story.shape(block);
  const char* type = shape != nullptr ? format::data_type(shape->data_type).name : nullptr;
  const std::string one = type != nullptr
                              ? fmt::format("{}, {}", type, fmt::join(shape->sizes, " x "))
                              : human_size(block.size);
  return count > 1 ? fmt::format("{} ({} tensors, up to {})", name, grouped(count), one)
                   : fmt::format("{} ({})", name, one);
}

size_t most_at_once(const Story& story, const std::vector<uint32_t>& blocks) {
  std::vector<std::pair<Time, int>> changes;
  for (const uint32_t block : blocks) {
    changes.emplace_back(story.blocks[block].born, 1);
    changes.emplace_back(story.blocks[block].died, -1);
  }
  std::ranges::sort(changes);
  int count = 0;
  int most = 0;
  for (const auto& [time, change] : changes) most = std::max(most, count += change);
  return most;
}

}  // namespace gpumem::advice

// Variables that are needed, but hold more of the card than they have to.
#include <fmt/format.h>

#include "analyzer/advice/variables.h"
#include "analyzer/base/strings.h"

namespace gpumem::advice {

// Many blocks of the sizes of the model's weights, which no model runs with.
bool propose_for_copy(const Holds& holds, const Variable& variable, Proposals& proposals) {
  const Story& story = holds.story;
  const std::string& name = variable.name;
  const std::vector<uint32_t>& blocks = variable.blocks;
  constexpr size_t kMostUses = 6;
  Edit edit;
  uint64_t bytes = 0;
  for (const uint32_t index : blocks) {
    const Block& block = story.blocks[index];
    const bool runs = std::ranges::any_of(
        block.uses, [&](Use use) { return story.works[use.index].pass != Pass::outside; });
    if (block.is_models() || runs || block.pass != Pass::outside || block.uses.size() > kMostUses)
      return false;
    if (holds.weight_sizes.contains(block.size)) bytes += block.size;
    edit.changes[index].scale = 0;
  }
  if (blocks.size() < 2 || bytes == 0 || 2 * bytes < holds.weight_bytes) return false;
  const uint32_t largest = largest_of(story, edit);
  const report::Stack& stack = story.stack(story.blocks[largest]);
  const bool is_loaded = std::ranges::any_of(stack, [](const report::Frame& frame) {
    return frame.file && (frame.file->ends_with("torch/serialization.py") ||
                          frame.file->find("/safetensors/") != std::string::npos);
  });
  proposals.push_back(
      {"weights_copy", is_loaded ? Cost::none : Cost::time,
       fmt::format("{}, made at {}, is a second copy of the weights on the card. {}",
                   code_text(name.ends_with(']') ? name.substr(0, name.rfind('[')) : name),
                   place_text(stack),
                   is_loaded ? "Load it on the CPU, as with map_location=\"cpu\"."
                             : "Copy each tensor to the CPU instead."),
       largest, std::move(edit)});
  return true;
}

bool propose_for_view(const Holds& holds, const Variable& variable, Proposals& proposals) {
  const Story& story = holds.story;
  const std::string& name = variable.name;
  const std::vector<uint32_t>& blocks = variable.blocks;
  Edit edit;
  uint32_t slicing = kNone;
  uint64_t view_bytes = 0;
  for (const uint32_t index : blocks) {
    const Block& block = story.blocks[index];
    const auto is_large = [&](uint64_t bytes) { return bytes == 0 || 4 * bytes > block.size; };
    uint64_t bytes = 0;
    for (const Sighting* one : holds.last_holders(index))
      bytes = std::max(bytes, one->bytes > 0 ? one->bytes : block.size);
    if (block.size < kSmallBlock || is_large(bytes) || holds.is_in_unrun_graph(index)) continue;
    Time end = 0;
    uint32_t last = kNone;
    for (const Use& use : block.uses) {
      const Work& user = story.works[use.index];
      if (is_large(use.bytes)) end = std::max(end, story.end_of(user));
      if (is_large(use.bytes) && user.pass != Pass::backward) last = use.index;
    }
    for (const Sighting& one : block.sightings) {
      if (is_large(one.bytes)) end = std::max(end, one.until);
    }
    if (last == kNone || end >= block.died || !edit.end_at(story, index, end + 2)) continue;
    edit.additions.push_back({index, story.works[last].end + 1, block.died,
                              static_cast<double>(bytes) / static_cast<double>(block.size)});
    if (index == largest_of(story, edit)) std::tie(slicing, view_bytes) = std::pair(last, bytes);
  }
  if (2 * edit.changes.size() <= blocks.size()) return false;
  const uint32_t largest = largest_of(story, edit);
  proposals.push_back({"view_keeps_block", Cost::none,
                       fmt::format("{} is a view of {}, taken at {}, that keeps all {} of its "
                                   "tensor. Add .clone() to it.",
                                   code_text(name), human_size(view_bytes),
                                   place_text(story.stack(story.works[slicing])),
                                   human_size(story.blocks[largest].size)),
                       largest, std::move(edit)});
  return true;
}

// A list that fills up, and is only joined at the end.
bool propose_for_results(const Holds& holds, const Variable& variable, Proposals& proposals) {
  const Story& story = holds.story;
  const std::string& name = variable.name;
  const std::vector<uint32_t>& blocks = variable.blocks;
  constexpr size_t kFewest = 4;
  if (!name.ends_with(']') || most_at_once(story, blocks) < kFewest) return false;
  Edit edit;
  for (const uint32_t index : blocks) {
    const Block& block = story.blocks[index];
    if (block.uses.empty() || block.maker == kNone || holds.is_in_unrun_graph(index)) return false;
    const Work& join = story.works[block.uses.back().index];
    if ((join.name != "aten::cat" && join.name != "aten::stack") || join.is_in_model() ||
        join.records)
      return false;
    const uint32_t before = block.uses.size() > 1 ? block.uses.end()[-2].index : block.maker;
    Time end = story.end_of(story.works[before]);
    for (const Sighting& one : block.sightings) {
      if (!story.variable(one).whole.ends_with(']')) end = std::max(end, one.until);
    }
    edit.end_at(story, index, end + 1);
    for (const uint32_t joined : join.made) edit.changes[joined].scale = 0;
  }
  proposals.push_back(
      {"results_kept_on_card", Cost::time,
       fmt::format("{}, made at {}, piles up on the card until it is joined. Add .cpu() to each.",
                   tensor_text(story, code_text(name), story.blocks[blocks[0]],
                               most_at_once(story, blocks)),
                   place_text(story.stack(story.blocks[blocks[0]]))),
       blocks[0], std::move(edit)});
  return true;
}

}  // namespace gpumem::advice

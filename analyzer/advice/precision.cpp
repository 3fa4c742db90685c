// A model of float32 in bfloat16. All its floats halve, except where its code asks for float32, as
// losses and norms often do: from that line until it casts back or its function returns.
#include <fmt/format.h>

#include "analyzer/advice/holds.h"
#include "analyzer/advice/proposal.h"
#include "gpumem/format/data_types.h"

namespace gpumem::advice {
namespace {

class Narrowing {
 public:
  explicit Narrowing(const Holds& holds)
      : holds_(holds), story_(holds.story), is_wide_(story_.works.size()) {
    for (uint32_t index = 0; index < story_.works.size(); ++index) {
      if ((story_.works[index].marks & format::kAsksForFloat32) != 0) index = widen_from(index);
    }
  }

  Edit edit() {
    for (uint32_t index = 0; index < story_.blocks.size(); ++index) {
      const Block& block = story_.blocks[index];
      const capture::ShapeRecord* shape = story_.shape(block);
      const bool is_float = shape == nullptr || shape->data_type == format::kFloat32;
      if (!block.in_pool || block.is_workspace || !is_float) continue;
      if (is_of_plain_attention(block)) {
        edit_.changes[index].scale = 0;
      } else if (block.is_models() || !is_wide(source(block)) || narrowed_.contains(index)) {
        edit_.changes[index].scale = 0.5;
      }
    }
    return std::move(edit_);
  }

 private:
  bool is_wide(uint32_t work) const { return work != kNone && is_wide_[work]; }
  // The forward work that it is for.
  uint32_t source(const Block& block) const {
    return block.node != kNone ? story_.nodes[block.node].work : block.maker;
  }
  uint32_t source(const Work& work, uint32_t index) const {
    return work.node != kNone ? story_.nodes[work.node].work : index;
  }

  // Flash attention takes no float32, so in that type the scores may have been written out.
  bool is_of_plain_attention(const Block& block) const {
    const uint32_t index = source(block);
    const capture::ShapeRecord* shape = story_.shape(block);
    if (index == kNone || shape == nullptr || shape->sizes.size() < 3 ||
        story_.works[index].name != "aten::scaled_dot_product_attention")
      return false;
    const Work& work = story_.works[index];
    const bool has_no_mask = work.uses.size() == 3;
    const bool is_square = shape->sizes.end()[-1] == shape->sizes.end()[-2];
    return has_no_mask && is_square && block.size != work.uses[0].bytes;
  }

  // Gives the last work that is in float32.
  uint32_t widen_from(uint32_t first) {
    const size_t depth = holds_.frames(story_.works[first]).size();
    const bool is_cast = story_.works[first].name == "aten::to";
    const size_t callers = depth - std::min<size_t>(depth, is_cast ? 2 : 3);
    const Time end = holds_.statement_end(first, callers);
    uint32_t last = first;
    is_wide_[first] = true;
    while (last + 1 < story_.works.size() && story_.works[last + 1].end <= end &&
           story_.works[last + 1].is_forward()) {
      const Work& work = story_.works[++last];
      const bool casts = work.name == "aten::to" || work.name == "aten::type_as";
      if (casts && !work.uses.empty() && is_wide(story_.blocks[work.uses[0].index].maker) &&
          story_.blocks[work.uses[0].index].size >= kSmallBlock) {
        narrowed_.insert(work.uses[0].index);
        break;
      }
      is_wide_[last] = true;
    }
    if (is_cast && !story_.works[first].uses.empty()) add_wide_copy(first);
    return last;
  }

  // What is saved in float32 is that copy, and no longer the tensor itself.
  void add_wide_copy(uint32_t cast) {
    const uint32_t index = story_.works[cast].uses[0].index;
    const Block& block = story_.blocks[index];
    const capture::ShapeRecord* shape = story_.shape(block);
    if (shape == nullptr || shape->data_type != format::kFloat32 || is_wide(block.maker)) return;
    Time wide_end = story_.works[cast].end;
    Time narrow_end = holds_.released(index);
    for (const Use& use : block.uses) {
      const Work& user = story_.works[use.index];
      const uint32_t work = source(user, use.index);
      const bool is_this_copy = is_wide(work) && work >= cast &&
                                std::find(is_wide_.begin() + cast, is_wide_.begin() + work,
                                          false) == is_wide_.begin() + work;
      Time& end = is_this_copy ? wide_end : narrow_end;
      end = std::max(end, story_.end_of(user));
    }
    edit_.additions.push_back({index, story_.works[cast].begin, wide_end + 1});
    if (!block.is_models()) edit_.end_at(story_, index, narrow_end);
  }

  const Holds& holds_;
  const Story& story_;
  std::vector<bool> is_wide_;    // by work
  std::set<uint32_t> narrowed_;  // blocks that are cast back
  Edit edit_;
};

}  // namespace

void propose_lower_precision(const Holds& holds, Proposals& proposals) {
  const Story& story = holds.story;
  const bool has_narrow_floats = std::ranges::any_of(story.summary.shapes, [](const auto& shape) {
    const char* name = format::data_type(shape.data_type).name;
    return name != nullptr &&
           (name == std::string_view("bf16") || name == std::string_view("fp16"));
  });
  if (story.summary.data_type != "float32" || has_narrow_floats) return;
  Edit edit = Narrowing(holds).edit();
  const auto weight = std::ranges::find(story.blocks, MemoryType::parameters, &Block::type);
  if (edit.empty() || weight == story.blocks.end()) return;
  proposals.push_back(
      {"lower_precision", Cost::numerics,
       fmt::format("The model that is put on the card at {} is in float32. Keep it and "
                   "its inputs in bfloat16, as with model.to(torch.bfloat16).",
                   place_text(story.stack(*weight))),
       static_cast<uint32_t>(weight - story.blocks.begin()), std::move(edit)});
}

}  // namespace gpumem::advice

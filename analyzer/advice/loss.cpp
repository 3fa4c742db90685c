// The last layer and a cross-entropy loss, in chunks that are each checkpointed. Only one chunk's
// logits and their gradients are then alive at a time.
#include <fmt/format.h>

#include "analyzer/advice/proposal.h"

namespace gpumem::advice {
namespace {

constexpr int kChunks = 8;

bool is_product(const Work& work) {
  return work.name == "aten::linear" || work.name == "aten::matmul" || work.name == "aten::mm" ||
         work.name == "aten::addmm";
}

// The works from the product that made the logits to that loss, last first; or none.
std::vector<uint32_t> way_to(const Story& story, uint32_t loss) {
  constexpr size_t kLongest = 8;
  std::vector<uint32_t> works{loss};
  while (!is_product(story.works[works.back()])) {
    const std::vector<Use>& uses = story.works[works.back()].uses;
    const uint32_t maker = uses.empty() ? kNone : story.blocks[uses[0].index].maker;
    if (maker >= works.back() || works.size() == kLongest) return {};
    works.push_back(maker);
  }
  return works;
}

// Gives the block of the logits, or kNone if they are needed whole.
uint32_t add_chunks(const Story& story, const std::vector<uint32_t>& way, Edit& edit) {
  const Work& head = story.works[way.back()];
  const uint32_t logits = story.works[way.end()[-2]].uses[0].index;
  const uint64_t size = story.blocks[logits].size;
  const auto is_other_user = [&](Use use) {
    const Work& user = story.works[use.index];
    return use.index > way.front() && user.is_forward() && !user.made.empty();
  };
  if (size < kSmallBlock || std::ranges::any_of(story.blocks[logits].uses, is_other_user))
    return kNone;
  const auto weight = std::ranges::find_if(
      head.uses, [&](Use use) { return story.blocks[use.index].type == MemoryType::parameters; });
  if (weight == head.uses.end()) return kNone;
  Time backward_begins = kForever;
  const auto divide = [&](uint32_t index) {
    const Block& block = story.blocks[index];
    const bool is_weights =
        block.size != size && (block.size == weight->bytes || 2 * block.size == weight->bytes);
    if (!block.is_models() && !is_weights && 5 * block.size > 2 * size)
      edit.changes[index].scale = 1.0 / kChunks;
  };
  for (uint32_t index = way.back(); index <= way.front(); ++index) {
    std::ranges::for_each(story.works[index].made, divide);
    for (const uint32_t node : story.works[index].nodes) {
      std::ranges::for_each(story.nodes[node].made, divide);
      backward_begins = std::min(backward_begins, story.nodes[node].begin);
    }
  }
  // Each chunk's gradient of the weight is added to the sum of the earlier ones.
  if (!head.nodes.empty())
    edit.additions.push_back({weight->index, backward_begins, story.nodes[head.nodes.back()].end});
  return logits;
}

}  // namespace

void propose_chunked_loss(const Story& story, Proposals& proposals) {
  Edit edit;
  uint32_t logits = kNone;
  const Work* loss = nullptr;
  for (uint32_t index = 0; index < story.works.size(); ++index) {
    const Work& work = story.works[index];
    if (!work.is_forward() ||
        (work.name != "aten::cross_entropy_loss" && work.name != "aten::nll_loss_nd"))
      continue;
    const std::vector<uint32_t> way = way_to(story, index);
    const uint32_t own = way.empty() ? kNone : add_chunks(story, way, edit);
    if (own == kNone || (logits != kNone && story.blocks[own].size <= story.blocks[logits].size))
      continue;
    logits = own;
    loss = &work;
  }
  if (loss == nullptr) return;
  const std::string what = tensor_text(story, "all the logits", story.blocks[logits]);
  proposals.push_back(
      {"chunked_loss", Cost::time,
       fmt::format("The loss at {} takes {} at once. Compute the last layer and the "
                   "loss in {} checkpointed chunks, or with a fused kernel for both.",
                   place_text(story.stack(*loss)), what, kChunks),
       logits, std::move(edit)});
}

}  // namespace gpumem::advice

// Half the batch, twice for each step. What follows from the model's inputs shrinks, what follows
// from its weights does not, and the first half's gradients are there throughout the second.
#include <fmt/format.h>

#include "analyzer/advice/proposal.h"

namespace gpumem::advice {
namespace {

class Halving {
 public:
  explicit Halving(const Story& story) : story_(story), is_batchs_(story.blocks.size()) {
    for (uint32_t index = 0; index < story.works.size(); ++index) {
      if (story.works[index].is_forward()) follow(story.works[index]);
    }
    for (const Node& node : story.nodes) {
      if (node.work == kNone || !takes_batch(story.works[node.work])) continue;
      for (const uint32_t block : node.made) mark(block, story.works[node.work]);
    }
  }

  // The commonest first dimension of the batch's tensors with the most dimensions, up to three.
  uint64_t batch() const {
    std::map<std::pair<size_t, uint64_t>, size_t> counts;
    for (uint32_t index = 0; index < is_batchs_.size(); ++index) {
      const capture::ShapeRecord* shape = story_.shape(story_.blocks[index]);
      if (is_batchs_[index] && shape != nullptr && story_.blocks[index].pass != Pass::backward &&
          !shape->sizes.empty())
        ++counts[{std::min<size_t>(shape->sizes.size(), 3), shape->sizes[0]}];
    }
    const auto commonest = std::ranges::max_element(
        counts, {}, [](const auto& entry) { return std::pair(entry.first.first, entry.second); });
    return commonest != counts.end() ? commonest->first.second : 0;
  }

  Edit edit(double scale) const {
    Edit edit;
    for (uint32_t index = 0; index < is_batchs_.size(); ++index) {
      if (is_batchs_[index]) edit.changes[index].scale = scale;
    }
    std::map<uint32_t, Time> starts;  // of each backward pass's forward one
    for (const Node& node : story_.nodes) {
      if (node.work == kNone) continue;
      Time& start = starts.try_emplace(node.pass, kForever).first->second;
      start = std::min(start, story_.works[node.work].begin);
    }
    for (uint32_t index = 0; index < story_.blocks.size(); ++index) {
      const Block& block = story_.blocks[index];
      if (block.type != MemoryType::parameter_gradients || block.node == kNone) continue;
      const Node& node = story_.nodes[block.node];
      Time added = node.end;
      for (const Use& use : block.uses) {
        const Work& user = story_.works[use.index];
        if (user.node != kNone && story_.nodes[user.node].pass == node.pass)
          added = story_.end_of(user);
      }
      if (starts.contains(node.pass)) edit.additions.push_back({index, starts[node.pass], added});
    }
    return edit;
  }

 private:
  bool is_weight(const Block& block) const {
    return block.is_models() || std::ranges::any_of(block.sightings, [&](const Sighting& one) {
             return story_.variable(one).is_in_model;
           });
  }

  // What a model takes from outside itself is its input, or a data set that its input is part of.
  bool is_input(Use use) const {
    const Block& block = story_.blocks[use.index];
    return is_batchs_[use.index] ||
           (block.pass == Pass::outside && block.in_pool && !is_weight(block));
  }

  bool takes_batch(const Work& work) const {
    return std::ranges::any_of(work.uses, [&](Use use) {
      return work.is_in_model() ? is_input(use) : static_cast<bool>(is_batchs_[use.index]);
    });
  }

  void follow(const Work& work) {
    if (!takes_batch(work)) return;
    for (const Use& use : work.uses) {
      if (work.is_in_model() && is_input(use) && 2 * use.bytes > story_.blocks[use.index].size)
        is_batchs_[use.index] = true;
    }
    for (const uint32_t block : work.made) mark(block, work);
  }

  // Unless it is a cast or a gradient of one of that work's weights, which its size shows.
  void mark(uint32_t index, const Work& work) {
    const Block& block = story_.blocks[index];
    if (block.is_models()) return;
    bool is_like_weight = false;
    bool is_like_batch = false;
    for (const Use& use : work.uses) {
      if (is_input(use)) {
        is_like_batch |= block.size == use.bytes;
      } else {
        is_like_weight |= block.size == use.bytes || 2 * block.size == use.bytes;
      }
    }
    const bool is_result =
        !block.sightings.empty() || (!work.made.empty() && work.made.back() == index);
    is_batchs_[index] = !is_like_weight || is_like_batch || is_result;
  }

  const Story& story_;
  std::vector<bool> is_batchs_;
};

}  // namespace

void propose_smaller_batch(const Story& story, Proposals& proposals) {
  const Halving halving(story);
  const uint64_t batch = halving.batch();
  if (batch < 2) return;
  const uint64_t half = (batch + 1) / 2;
  Edit edit = halving.edit(static_cast<double>(half) / static_cast<double>(batch));
  if (edit.empty()) return;
  const bool trains = !story.nodes.empty();
  // Its statistics are taken over the batch.
  const bool normalizes =
      trains && std::ranges::count(story.works, "aten::batch_norm", &Work::name) > 0;
  const uint32_t block = largest_of(story, edit, trains ? Pass::forward : Pass::inference);
  proposals.push_back(
      {"smaller_batch", normalizes ? Cost::numerics : Cost::time,
       fmt::format("The activations, such as those at {}, grow with the batch. Halve it{}.",
                   place_text(story.stack(story.blocks[block])),
                   trains ? ", and accumulate the gradients of two batches for each step" : ""),
       block, std::move(edit)});
}

}  // namespace gpumem::advice

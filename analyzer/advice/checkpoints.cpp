// Checkpointing a layer that repeats: its forward pass keeps only its inputs, and is run again when
// the backward pass first needs what it saved.
#include <fmt/format.h>

#include "analyzer/advice/holds.h"
#include "analyzer/advice/proposal.h"
#include "analyzer/base/strings.h"
#include "analyzer/report/layer_names.h"

namespace gpumem::advice {
namespace {

// "model.layers.3" of "model.layers.3.mlp", or nothing.
std::string numbered_part(const std::string& name) {
  std::string part;
  for (const std::string& step : split(name, '.')) {
    part += (part.empty() ? "" : ".") + step;
    if (whole_number(step)) return part;
  }
  return "";
}

// Works that follow each other within one of those layers.
struct LayerCall {
  uint32_t first;
  uint32_t last;
  Time recomputed = kForever;
  Time finished = 0;  // its part of the backward pass
};

class Checkpointing {
 public:
  Checkpointing(const Holds& holds, std::vector<LayerCall> calls)
      : holds_(holds),
        story_(holds.story),
        calls_(std::move(calls)),
        call_of_(story_.works.size(), kNone) {
    for (uint32_t call = 0; call < calls_.size(); ++call)
      std::fill(&call_of_[calls_[call].first], &call_of_[calls_[call].last] + 1, call);
    for (const Work& work : story_.works) {
      const uint32_t call = saver(work);
      if (call == kNone) continue;
      calls_[call].finished = std::max(calls_[call].finished, story_.end_of(work));
      if (std::ranges::any_of(work.uses, [&](Use use) { return is_of_forward(use.index); }))
        calls_[call].recomputed = std::min(calls_[call].recomputed, story_.nodes[work.node].begin);
    }
  }

  Edit edit() {
    std::set<uint32_t> blocks;
    for (uint32_t call = 0; call < calls_.size(); ++call) {
      if (calls_[call].recomputed == kForever) continue;
      for (uint32_t work = calls_[call].first; work <= calls_[call].last; ++work) {
        blocks.insert(story_.works[work].made.begin(), story_.works[work].made.end());
        for (const Use& use : story_.works[work].uses) blocks.insert(use.index);
      }
      recompute(call);
    }
    for (const uint32_t block : blocks) {
      if (is_of_forward(block)) keep_as_needed(block);
    }
    return std::move(edit_);
  }

 private:
  bool is_of_forward(uint32_t index) const {
    const Block& block = story_.blocks[index];
    return !block.is_models() && block.maker != kNone && story_.works[block.maker].is_forward();
  }

  // The call whose node that work of the backward pass is in.
  uint32_t saver(const Work& work) const {
    const uint32_t maker = work.node != kNone ? story_.nodes[work.node].work : kNone;
    return maker != kNone ? call_of_[maker] : kNone;
  }

  // When the call's own nodes were done with it, or 0 if they did not save it.
  Time saved_until(const Block& block, uint32_t call) const {
    Time time = 0;
    for (const Use& use : block.uses) {
      if (saver(story_.works[use.index]) == call) time = story_.end_of(story_.works[use.index]);
    }
    return time;
  }

  void keep_as_needed(uint32_t index) {
    const Block& block = story_.blocks[index];
    if (holds_.is_in_unrun_graph(index)) return;
    Time end = holds_.released(index);
    for (const Use& use : block.uses) {
      const Work& user = story_.works[use.index];
      const uint32_t call = call_of_[use.index];
      if (user.pass == Pass::backward && saver(user) == kNone)
        end = std::max(end, story_.end_of(user));
      // The checkpoint saves its inputs.
      if (call != kNone && call != call_of_[block.maker])
        end = std::max(end, calls_[call].finished);
    }
    if (!edit_.end_at(story_, index, end) && end > block.died)
      edit_.additions.push_back({index, block.died, end});
  }

  // It stops once it has all that was saved.
  void recompute(uint32_t number) {
    const LayerCall& call = calls_[number];
    const Time begin = story_.works[call.first].begin;
    const auto again = [&](Time time) {
      return call.recomputed + std::min((std::max(time, begin) - begin) / kTick + 1, kTick - 2);
    };
    std::vector<uint32_t> blocks;
    size_t needed = 0;
    for (uint32_t work = call.first; work <= call.last; ++work) {
      for (const uint32_t block : story_.works[work].made) {
        if (!story_.blocks[block].is_workspace) blocks.push_back(block);
        if (saved_until(story_.blocks[block], number) != 0) needed = blocks.size();
      }
    }
    for (const uint32_t block : std::span(blocks).first(needed)) {
      const Time saved = saved_until(story_.blocks[block], number);
      const Time dropped = again(std::min(holds_.released(block), story_.works[call.last].end)) + 1;
      edit_.additions.push_back(
          {block, again(story_.blocks[block].born), saved != 0 ? saved : dropped});
    }
  }

  const Holds& holds_;
  const Story& story_;
  std::vector<LayerCall> calls_;
  std::vector<uint32_t> call_of_;  // by work
  Edit edit_;
};

}  // namespace

void propose_checkpoints(const Holds& holds, Proposals& proposals) {
  const Story& story = holds.story;
  std::map<std::string, const std::string*> classes;
  for (const replay::LayerName& layer : story.layers) classes[layer.name] = &layer.type;
  std::vector<std::string> parts;
  parts.reserve(story.layers.size());
  for (const replay::LayerName& layer : story.layers) parts.push_back(numbered_part(layer.name));

  struct Family {
    std::set<std::string> names;
    std::vector<LayerCall> calls;
  };
  std::map<std::string, Family> families;
  const std::string* last_part = nullptr;
  for (uint32_t index = 0; index < story.works.size(); ++index) {
    const Work& work = story.works[index];
    const bool is_within = work.pass == Pass::forward && work.layer != kNone;
    const std::string* part =
        is_within && classes.contains(parts[work.layer]) ? &parts[work.layer] : nullptr;
    if (part != nullptr) {
      Family& family = families[*classes[*part]];
      family.names.insert(*part);
      if (last_part == nullptr || *last_part != *part) family.calls.push_back({index, index});
      family.calls.back().last = index;
    }
    last_part = part;
  }
  for (auto& [type, family] : families) {
    if (family.names.size() < 2) continue;
    Edit edit = Checkpointing(holds, std::move(family.calls)).edit();
    if (edit.empty()) continue;
    const uint32_t block = largest_of(story, edit, Pass::forward);
    proposals.push_back(
        {"checkpoint_layers", Cost::time,
         fmt::format(
             "The {} layers {} ({}), run from {}, keep their activations for the backward "
             "pass. Call each through torch.utils.checkpoint, or gradient_checkpointing_enable().",
             family.names.size(),
             code_text(report::folded_names({family.names.begin(), family.names.end()})), type,
             place_text(story.stack(story.blocks[block]))),
         block, std::move(edit)});
  }
}

}  // namespace gpumem::advice

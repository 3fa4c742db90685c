// What PyTorch's phases and blocks show by themselves, with no uses.
#include <fmt/format.h>

#include "analyzer/advice/proposal.h"

namespace gpumem::advice {
namespace {

// The last part of the name of PyTorch's function for an optimizer's step, such as "adam".
struct Implementation {
  std::string algorithm;
  bool is_foreach = false;

  auto operator<=>(const Implementation&) const = default;
};

std::optional<Implementation> implementation_of(const report::Stack& stack) {
  for (const report::Frame& frame : stack) {
    if (!frame.file || frame.file->find("/torch/optim/") == std::string::npos) continue;
    for (const std::string_view start : {"_multi_tensor_", "_single_tensor_"}) {
      if (frame.function.starts_with(start))
        return Implementation{frame.function.substr(start.size()), start[1] == 'm'};
    }
  }
  return std::nullopt;
}

// The first span that begins after that time.
auto next_span(const std::vector<Span>& spans, Time time) {
  return std::ranges::upper_bound(spans, time, {}, &Span::begin);
}

// A gradient that is zeroed lives on, and each backward pass adds a new one to it. If it were freed
// instead, that new one would take its place.
void renew_gradients(const Story& story, const std::vector<uint32_t>& lasting, Edit& edit) {
  using Key = std::pair<uint32_t, uint64_t>;
  std::map<Key, std::vector<Time>> sums;
  for (const uint32_t index : lasting) sums[{story.blocks[index].layer, story.blocks[index].size}];
  for (const Block& block : story.blocks) {
    if (block.pass != Pass::backward || block.is_models()) continue;
    const auto found = sums.find({block.layer, block.size});
    if (found != sums.end()) found->second.push_back(block.died);
  }
  for (auto& [key, times] : sums) std::ranges::sort(times);
  for (const uint32_t index : lasting) {
    const Block& block = story.blocks[index];
    const std::vector<Time>& times = sums[{block.layer, block.size}];
    auto step = next_span(story.optimizer_steps, block.born);
    edit.end_at(story, index, step->end);
    for (; step != story.optimizer_steps.end() && step->end < block.died; ++step) {
      const auto pass = next_span(story.backward_passes, step->end);
      if (pass == story.backward_passes.end()) break;
      const auto sum = std::ranges::upper_bound(times, pass->begin);
      const Time until = step + 1 != story.optimizer_steps.end() ? step[1].end : kForever;
      edit.additions.push_back({index, sum != times.end() && *sum < pass->end ? *sum : pass->begin,
                                std::min(until, block.died)});
    }
  }
}

}  // namespace

void propose_for_optimizers(const Story& story, Proposals& proposals) {
  std::map<format::SiteId, std::optional<Implementation>> by_site;
  std::map<Implementation, std::vector<uint32_t>> temporaries;
  for (uint32_t index = 0; index < story.blocks.size(); ++index) {
    const Block& block = story.blocks[index];
    if (block.pass != Pass::optimizer || block.type != MemoryType::working) continue;
    const auto [entry, is_new] = by_site.try_emplace(block.site);
    if (is_new) entry->second = implementation_of(story.stack(block));
    // State that was not recognized, as in a step that failed, is no temporary.
    const auto step = next_span(story.optimizer_steps, block.born);
    const bool is_temporary = step != story.optimizer_steps.begin() && block.died <= step[-1].end;
    if (const auto& own = entry->second; own && is_temporary) temporaries[*own].push_back(index);
  }
  for (const auto& [implementation, blocks] : temporaries) {
    const std::string& name = implementation.algorithm;
    const bool can_fuse = name == "adam" || name == "adamw" || name == "sgd";
    if (!can_fuse && !implementation.is_foreach) continue;
    Edit edit;
    for (size_t at = 0; at < blocks.size(); ++at) {
      if (can_fuse) edit.changes[blocks[at]].scale = 0;
      // One at a time, each lives until the next has been assigned.
      if (!can_fuse && at + 2 < blocks.size())
        edit.end_at(story, blocks[at], story.blocks[blocks[at + 2]].born);
    }
    if (edit.empty()) continue;
    const uint32_t block = largest_of(story, edit);
    proposals.push_back(
        {"optimizer_temporaries", can_fuse ? Cost::none : Cost::time,
         fmt::format(
             "The optimizer's step at {} makes temporary copies of {}. Give the optimizer {}.",
             place_text(story.stack(story.blocks[block])),
             implementation.is_foreach ? "all the parameters at once" : "each parameter",
             can_fuse ? "fused=True" : "foreach=False"),
         block, std::move(edit)});
  }
}

void propose_for_gradients(const Story& story, Proposals& proposals) {
  Edit edit;
  std::vector<uint32_t> lasting;
  for (uint32_t index = 0; index < story.blocks.size(); ++index) {
    const Block& block = story.blocks[index];
    // DDP's buckets, which may serve as gradients, are not made in a backward pass.
    if (block.type != MemoryType::parameter_gradients || block.pass != Pass::backward) continue;
    const auto step = next_span(story.optimizer_steps, block.born);
    if (step == story.optimizer_steps.end() || step->end >= block.died) continue;
    const auto pass = next_span(story.backward_passes, step->end);
    if (pass != story.backward_passes.end() && pass->end < block.died) {
      lasting.push_back(index);
      continue;
    }
    // A second optimizer's step may follow at once, and need them.
    auto last = step;
    while (last + 1 != story.optimizer_steps.end() && last[1].end < block.died &&
           (pass == story.backward_passes.end() || last[1].begin < pass->begin))
      ++last;
    edit.end_at(story, index, last->end);
  }
  renew_gradients(story, lasting, edit);
  if (edit.empty()) return;
  const uint32_t largest = largest_of(story, edit);
  const auto step = next_span(story.optimizer_steps, story.blocks[largest].born);
  const auto stepping = std::ranges::upper_bound(story.blocks, step->begin, {}, &Block::born);
  const bool has_line = stepping != story.blocks.end() && stepping->born < step->end;
  const Work& work = story.work_at(step->end);
  const std::string place = has_line ? " at " + place_text(story.stack(*stepping))
                            : work.pass == Pass::optimizer ? " at " + place_text(story.stack(work))
                                                           : "";
  proposals.push_back(
      {"gradients_kept", Cost::none,
       fmt::format("The gradients are kept after the optimizer's step{}, through the next forward "
                   "pass. Call zero_grad() right after that step{}.",
                   place, lasting.empty() ? "" : ", without set_to_none=False"),
       largest, std::move(edit)});
}

// Cached segments go back when the card is full, so they count only if they could not.
void propose_expanding(const Story& story, Replay::Allocator allocator, Proposals& proposals) {
  if (!allocator.is_modelled || story.maps_segments) return;
  Edit edit;
  edit.expands_segments = true;
  const Replay as_it_was(story, {}, true);
  const Replay::Height height = as_it_was.highest();
  uint64_t outside = 0;
  for (const Block& block : story.blocks)
    outside += !block.in_pool && block.is_alive_at(height.time) ? block.size : 0;
  const uint64_t tight = height.bytes + outside + (32 << 20);
  const bool is_short_of_room = story.fatal_request || !story.refusals.empty();
  const uint64_t room = is_short_of_room ? tight : tight + std::max<uint64_t>(tight / 6, 128 << 20);
  if (!story.fatal_request && story.run.counters(story.part).peak <= room) return;
  if (as_it_was.play(allocator, room).fits) return;
  // The last block that there was no place for.
  const auto after = std::ranges::upper_bound(story.blocks, height.time, {}, &Block::born);
  if (after == story.blocks.begin()) return;
  proposals.push_back(
      {"fragmentation", Cost::none,
       fmt::format("The pool's free memory is in pieces that are too small for requests such as "
                   "that at {}. Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
                   place_text(story.stack(after[-1]))),
       static_cast<uint32_t>(after - story.blocks.begin() - 1), std::move(edit)});
}

}  // namespace gpumem::advice

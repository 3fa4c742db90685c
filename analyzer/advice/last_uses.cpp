// Tensors that the program's own variables keep after their last use.
#include <fmt/format.h>

#include "analyzer/advice/variables.h"
#include "analyzer/base/strings.h"

namespace gpumem::advice {
namespace {

class Deleting {
 public:
  Deleting(const Holds& holds, Proposals& proposals)
      : holds_(holds), story_(holds.story), proposals_(proposals) {
    for (uint32_t index = 0; index < story_.blocks.size(); ++index) {
      const Block& block = story_.blocks[index];
      if (block.died != kForever && block.maker != kNone)
        finished_.emplace(block.site, story_.works[holds_.last_forward_work(index)].stack);
    }
  }

  void propose(const std::string& name, const std::vector<uint32_t>& blocks) {
    const Sighting* first = main_holder(holds_, blocks[0]);
    const bool is_model = first != nullptr && story_.variable(*first).is_in_model;
    std::map<uint32_t, Time> ends;
    // A model's blocks go together. Those that did so had no birth between their deaths.
    std::map<size_t, std::pair<Time, uint32_t>> models;
    const auto model_of = [&](uint32_t block) -> size_t {
      return std::ranges::lower_bound(story_.blocks, story_.blocks[block].died, {}, &Block::born) -
             story_.blocks.begin();
    };
    for (const uint32_t index : blocks) {
      const Block& block = story_.blocks[index];
      Time& end = ends[index] = kForever;
      if (has_had_all_uses(index) && !block.has_escaped && !holds_.is_in_unrun_graph(index) &&
          !block.is_collected)
        end = freed_after(index, holds_.last_forward_work(index));
      if (end != kForever) end = std::max(end, story_.last_blind_launch(end, block.died) + 1);
      if (is_model) models[model_of(index)] = std::max(models[model_of(index)], {end, index});
    }
    // What died while the rest of its model lived on was only a gradient or the like.
    for (auto& [births, model] : models) {
      const auto outlives = [&, &births = births, &end = model.first](uint32_t block) {
        return story_.blocks[block].born < end && model_of(block) > births;
      };
      if (std::ranges::any_of(blocks, outlives)) model.first = kForever;
    }
    Edit edit;
    for (const auto& [index, end] : ends)
      edit.end_at(story_, index, is_model ? models[model_of(index)].first : end);
    if (edit.empty()) return;
    const uint32_t largest = largest_of(story_, edit);
    const Block& block = story_.blocks[largest];
    const uint32_t last =
        holds_.last_forward_work(is_model ? models[model_of(largest)].second : largest);
    const size_t count = name.find_first_of("]-") != name.npos ? most_at_once(story_, blocks) : 1;
    const std::string when =
        last == kNone || (last == block.maker && !is_model)
            ? "is kept, but never used. Do not keep it."
            : fmt::format("is kept after its last use at {}. {} there.",
                          place_text(story_.stack(story_.works[last]), story_.stack(block)),
                          is_model ? "Delete it, or move it to the CPU," : "Delete it");
    proposals_.push_back(
        {"kept_after_last_use", Cost::none,
         fmt::format(
             "{}, made at {}, {}{}",
             is_model ? code_text(name) : tensor_text(story_, code_text(name), block, count),
             place_text(story_.stack(block)), when, other_holders(largest)),
         largest, std::move(edit)});
  }

 private:
  // When the variable's frame could first delete it, after that work.
  Time first_chance(uint32_t work, const Sighting& sighting) const {
    const capture::VariableRecord& variable = story_.variable(sighting);
    const Holds::Frames& frames = holds_.frames(story_.works[work]);
    const Time end = story_.works[work].end;
    // An attribute can be cleared by whoever has the object.
    if (sighting.reach == format::Reach::deep && !variable.is_in_model) return end;
    const auto own = std::ranges::find_if(frames, [&](const report::Frame* frame) {
      return frame->function == variable.function &&
             (variable.file.empty() || frame->file == variable.file);
    });
    // Once it has been assigned, the statement that made it is over.
    const Time assigned = sighting.from > end && sighting.reach != format::Reach::deep
                              ? story_.work_at(sighting.from).begin
                              : kForever;
    const size_t depth = own != frames.end() ? own - frames.begin() : 0;
    return std::max(end, std::min(assigned, holds_.statement_end(work, depth)));
  }

  // When it would die if the program's variables let go of it as soon as they can after that work.
  Time freed_after(uint32_t number, uint32_t work) const {
    const Block& block = story_.blocks[number];
    Time time = work != kNone ? story_.works[work].end : block.born;
    const std::vector<const Sighting*> last = holds_.last_holders(number);
    for (const Sighting& sighting : block.sightings) {
      const bool can_let_go =
          story_.is_programs(sighting) && std::ranges::count(last, &sighting) > 0;
      time = std::max(time, !can_let_go     ? sighting.until
                            : work != kNone ? first_chance(work, sighting)
                                            : story_.work_at(sighting.from).begin);
    }
    for (const Use& use : block.uses) {
      const Work& user = story_.works[use.index];
      if (user.pass == Pass::backward) time = std::max(time, story_.end_of(user));
    }
    return std::min(time, kForever - 1) + 1;
  }

  // Whether its last use is known.
  bool has_had_all_uses(uint32_t number) const {
    const Block& block = story_.blocks[number];
    // One that was not even filled is there to hold room, or is used by means that are not seen.
    if (block.uses.empty() &&
        (block.maker == kNone || story_.works[block.maker].name.starts_with("aten::empty")))
      return block.is_models() && !story_.is_unfinished;
    if (!story_.is_unfinished || block.died != kForever) return true;
    if (block.is_models() || block.maker == kNone) return false;
    const bool is_being_replaced =
        story_.fatal_request && story_.works.back().stack == story_.works[block.maker].stack;
    return is_being_replaced ||
           finished_.contains({block.site, story_.works[holds_.last_forward_work(number)].stack});
  }

  std::string other_holders(uint32_t block) const {
    constexpr size_t kMostNamed = 3;
    const Sighting* main = main_holder(holds_, block);
    std::set<std::string> names;
    for (const Sighting* one : holds_.last_holders(block)) {
      const bool is_other =
          main != nullptr && story_.variable(*one).whole != story_.variable(*main).whole;
      if (story_.is_programs(*one) && is_other && names.size() < kMostNamed)
        names.insert(code_text(story_.variable(*one).whole));
    }
    return names.empty() ? ""
                         : fmt::format(" It is also in {}.", listed({names.begin(), names.end()}));
  }

  const Holds& holds_;
  const Story& story_;
  Proposals& proposals_;
  // The sites of blocks that died by themselves, each with the place of its last use.
  std::set<std::pair<format::SiteId, format::StackId>> finished_;
};

}  // namespace

void propose_for_variables(const Holds& holds, Proposals& proposals) {
  Deleting deleting(holds, proposals);
  for (const Variable& variable : find_variables(holds)) {
    if (!propose_for_copy(holds, variable, proposals) &&
        !propose_for_view(holds, variable, proposals) &&
        !propose_for_results(holds, variable, proposals))
      deleting.propose(variable.name, variable.blocks);
  }
}

}  // namespace gpumem::advice

// Tensors that the program's own variables keep for too long.
#include <fmt/format.h>

#include "analyzer/advice/holds.h"
#include "analyzer/advice/proposal.h"
#include "analyzer/base/strings.h"
#include "analyzer/report/layer_names.h"

namespace gpumem::advice {
namespace {

// What has to be deleted, and its function and file.
using Holder = std::tuple<std::string, std::string, std::string>;

// A list's first few items have their numbers, but they are all one to the program.
std::string without_numbers(std::string path) {
  for (size_t open = 0; (open = path.find('[', open)) != path.npos; ++open) {
    const size_t length = path.find(']', open) - open - 1;
    if (whole_number(path.substr(open + 1, length))) path.replace(open + 1, length, "...");
  }
  return path;
}

class Variables {
 public:
  Variables(const Holds& holds, Proposals& proposals)
      : holds_(holds), story_(holds.story), proposals_(proposals) {}

  void propose() {
    for (uint32_t index = 0; index < story_.blocks.size(); ++index) {
      const Block& block = story_.blocks[index];
      if (const Sighting* holder = main_holder(index)) held_[key_of(*holder)].push_back(index);
      if (block.died != kForever && block.maker != kNone)
        finished_.emplace(block.site, story_.works[holds_.last_forward_work(index)].stack);
    }
    adopt_unseen_blocks();
    for (const auto& [holder, blocks] : held_) {
      const std::string name = name_of(blocks);
      if (!propose_for_copy(name, blocks) && !propose_for_view(name, blocks) &&
          !propose_for_results(name, blocks))
        propose_deleting(name, blocks);
    }
  }

 private:
  Holder key_of(const Sighting& sighting) const {
    const capture::VariableRecord& variable = story_.variable(sighting);
    return {report::layer_family(without_numbers(variable.whole)), variable.function,
            variable.file};
  }

  std::string name_of(const std::vector<uint32_t>& blocks) const {
    std::set<std::string> names;
    for (const uint32_t block : blocks) {
      if (const Sighting* holder = main_holder(block))
        names.insert(without_numbers(story_.variable(*holder).whole));
    }
    return report::folded_name({names.begin(), names.end()});
  }

  // Of the program's variables that held it to its end, a list before a plain one, and an outer
  // frame's before an inner one's.
  const Sighting* main_holder(uint32_t block) const {
    const Sighting* best = nullptr;
    const auto rank = [&](const Sighting* one) {
      const std::string& whole = story_.variable(*one).whole;
      return std::tuple(one->reach == format::Reach::inner, !whole.ends_with(']'), whole.size());
    };
    for (const Sighting* one : holds_.last_holders(block)) {
      if (story_.variable(*one).is_in_exception) return nullptr;
      if (story_.is_programs(*one) && (best == nullptr || rank(one) < rank(best))) best = one;
    }
    return best;
  }

  // Deep looks are rare, so they miss some of the blocks that an attribute holds in turn.
  void adopt_unseen_blocks() {
    std::map<format::SiteId, std::vector<uint32_t>*> homes;
    for (auto& [holder, blocks] : held_) {
      for (const uint32_t block : blocks) {
        const Sighting* sighting = main_holder(block);
        if (sighting->reach == format::Reach::deep && !story_.variable(*sighting).is_in_model)
          homes[story_.blocks[block].site] = &blocks;
      }
    }
    for (uint32_t index = 0; index < story_.blocks.size() && !homes.empty(); ++index) {
      const auto home = homes.find(story_.blocks[index].site);
      if (home != homes.end() && holds_.last_holders(index).empty()) home->second->push_back(index);
    }
  }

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
    const Sighting* main = main_holder(block);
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

  void propose_deleting(const std::string& name, const std::vector<uint32_t>& blocks) {
    const Sighting* first = main_holder(blocks[0]);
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

  // Many blocks of the sizes of the model's weights, which no model runs with.
  bool propose_for_copy(const std::string& name, const std::vector<uint32_t>& blocks) {
    constexpr size_t kMostUses = 6;
    if (weight_sizes_.empty()) find_weights();
    Edit edit;
    uint64_t bytes = 0;
    for (const uint32_t index : blocks) {
      const Block& block = story_.blocks[index];
      const bool runs = std::ranges::any_of(
          block.uses, [&](Use use) { return story_.works[use.index].pass != Pass::outside; });
      if (block.is_models() || runs || block.pass != Pass::outside || block.uses.size() > kMostUses)
        return false;
      if (weight_sizes_.contains(block.size)) bytes += block.size;
      edit.changes[index].scale = 0;
    }
    if (blocks.size() < 2 || bytes == 0 || 2 * bytes < weight_bytes_) return false;
    const uint32_t largest = largest_of(story_, edit);
    const report::Stack& stack = story_.stack(story_.blocks[largest]);
    const bool is_loaded = std::ranges::any_of(stack, [](const report::Frame& frame) {
      return frame.file && (frame.file->ends_with("torch/serialization.py") ||
                            frame.file->find("/safetensors/") != std::string::npos);
    });
    proposals_.push_back(
        {"weights_copy", is_loaded ? Cost::none : Cost::time,
         fmt::format("{}, made at {}, is a second copy of the weights on the card. {}",
                     code_text(name.ends_with(']') ? name.substr(0, name.rfind('[')) : name),
                     place_text(stack),
                     is_loaded ? "Load it on the CPU, as with map_location=\"cpu\"."
                               : "Copy each tensor to the CPU instead."),
         largest, std::move(edit)});
    return true;
  }

  void find_weights() {
    for (const Block& block : story_.blocks) {
      if (block.type != MemoryType::parameters) continue;
      weight_sizes_.insert(block.size);
      weight_bytes_ += block.size;
    }
  }

  bool propose_for_view(const std::string& name, const std::vector<uint32_t>& blocks) {
    Edit edit;
    uint32_t slicing = kNone;
    uint64_t view_bytes = 0;
    for (const uint32_t index : blocks) {
      const Block& block = story_.blocks[index];
      const auto is_large = [&](uint64_t bytes) { return bytes == 0 || 4 * bytes > block.size; };
      uint64_t bytes = 0;
      for (const Sighting* one : holds_.last_holders(index))
        bytes = std::max(bytes, one->bytes > 0 ? one->bytes : block.size);
      if (block.size < kSmallBlock || is_large(bytes) || holds_.is_in_unrun_graph(index)) continue;
      Time end = 0;
      uint32_t last = kNone;
      for (const Use& use : block.uses) {
        const Work& user = story_.works[use.index];
        if (is_large(use.bytes)) end = std::max(end, story_.end_of(user));
        if (is_large(use.bytes) && user.pass != Pass::backward) last = use.index;
      }
      for (const Sighting& one : block.sightings) {
        if (is_large(one.bytes)) end = std::max(end, one.until);
      }
      if (last == kNone || end >= block.died || !edit.end_at(story_, index, end + 2)) continue;
      edit.additions.push_back({index, story_.works[last].end + 1, block.died,
                                static_cast<double>(bytes) / static_cast<double>(block.size)});
      if (index == largest_of(story_, edit)) std::tie(slicing, view_bytes) = std::pair(last, bytes);
    }
    if (2 * edit.changes.size() <= blocks.size()) return false;
    const uint32_t largest = largest_of(story_, edit);
    proposals_.push_back({"view_keeps_block", Cost::none,
                          fmt::format("{} is a view of {}, taken at {}, that keeps all {} of its "
                                      "tensor. Add .clone() to it.",
                                      code_text(name), human_size(view_bytes),
                                      place_text(story_.stack(story_.works[slicing])),
                                      human_size(story_.blocks[largest].size)),
                          largest, std::move(edit)});
    return true;
  }

  // A list that fills up, and is only joined at the end.
  bool propose_for_results(const std::string& name, const std::vector<uint32_t>& blocks) {
    constexpr size_t kFewest = 4;
    if (!name.ends_with(']') || most_at_once(story_, blocks) < kFewest) return false;
    Edit edit;
    for (const uint32_t index : blocks) {
      const Block& block = story_.blocks[index];
      if (block.uses.empty() || block.maker == kNone || holds_.is_in_unrun_graph(index))
        return false;
      const Work& join = story_.works[block.uses.back().index];
      if ((join.name != "aten::cat" && join.name != "aten::stack") || join.is_in_model() ||
          join.records)
        return false;
      const uint32_t before = block.uses.size() > 1 ? block.uses.end()[-2].index : block.maker;
      Time end = story_.end_of(story_.works[before]);
      for (const Sighting& one : block.sightings) {
        if (!story_.variable(one).whole.ends_with(']')) end = std::max(end, one.until);
      }
      edit.end_at(story_, index, end + 1);
      for (const uint32_t joined : join.made) edit.changes[joined].scale = 0;
    }
    proposals_.push_back(
        {"results_kept_on_card", Cost::time,
         fmt::format("{}, made at {}, piles up on the card until it is joined. Add .cpu() to each.",
                     tensor_text(story_, code_text(name), story_.blocks[blocks[0]],
                                 most_at_once(story_, blocks)),
                     place_text(story_.stack(story_.blocks[blocks[0]]))),
         blocks[0], std::move(edit)});
    return true;
  }

  const Holds& holds_;
  const Story& story_;
  Proposals& proposals_;
  std::map<Holder, std::vector<uint32_t>> held_;
  // The sites of blocks that died by themselves, each with the place of its last use.
  std::set<std::pair<format::SiteId, format::StackId>> finished_;
  std::set<uint64_t> weight_sizes_;
  uint64_t weight_bytes_ = 0;
};

}  // namespace

void propose_for_variables(const Holds& holds, Proposals& proposals) {
  Variables(holds, proposals).propose();
}

}  // namespace gpumem::advice

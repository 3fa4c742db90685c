// Tensors that the program is done with, but that an exception or a reference cycle still holds.
#include <fmt/format.h>

#include "analyzer/advice/holds.h"
#include "analyzer/advice/proposal.h"

namespace gpumem::advice {
namespace {

void propose_for_exceptions(const Holds& holds, const std::vector<uint32_t>& roots,
                            Proposals& proposals) {
  const Story& story = holds.story;
  Edit edit;
  std::map<uint32_t, Time> graphs;  // each with when its exception was first seen
  const Sighting* first = nullptr;
  for (uint32_t index = 0; index < story.blocks.size(); ++index) {
    const Block& block = story.blocks[index];
    const auto sighting = std::ranges::find_if(
        block.sightings, [&](const Sighting& one) { return story.variable(one).is_in_exception; });
    if (sighting == block.sightings.end() || holds.needed_until(index, false) > sighting->from)
      continue;
    const Time caught = story.work_at(sighting->from).begin;
    if (!edit.end_at(story, index, caught)) continue;
    if (first == nullptr || sighting->from < first->from) first = &*sighting;
    if (sighting->has_graph && block.maker != kNone && roots[block.maker] != kNone)
      graphs.emplace(roots[block.maker], caught);
  }
  if (first == nullptr) return;
  for (uint32_t index = 0; index < roots.size(); ++index) {
    const auto graph = graphs.find(roots[index]);
    if (graph == graphs.end()) continue;
    const auto shorten = [&](uint32_t block) {
      if (!story.blocks[block].is_models())
        edit.end_at(story, block, std::max(graph->second, holds.needed_until(block, false)));
    };
    std::ranges::for_each(story.works[index].made, shorten);
    std::ranges::for_each(story.works[index].uses, shorten, &Use::index);
  }
  const std::string& name = story.variable(*first).whole;
  const uint32_t block = largest_of(story, edit, Pass::forward);
  const report::Stack& failed = story.stack(story.blocks[block]);
  const Work& retry = story.work_at(first->from);
  const std::string call = place_text(frame_beside(failed, story.stack(retry)));
  const std::string handler = place_text(frame_beside(story.stack(retry), failed));
  const std::string held =
      fmt::format("the tensors of a failed call, made at {}", place_text(failed));
  const std::string message =
      name.empty() ? fmt::format(
                         "{} runs while the exception from {} is being handled, which holds that "
                         "call's tensors. Try again after the `except` block has ended.",
                         handler, call)
      : name == "sys.last_value"
          ? fmt::format(
                "The last uncaught exception holds {}. Call "
                "traceback.clear_frames(sys.last_traceback).",
                held)
          : fmt::format("The exception in {} holds {}. Keep str() of it instead.", code_text(name),
                        held);
  proposals.push_back({"held_by_exception", Cost::none, message,
                       name.empty() && !retry.made.empty() ? retry.made[0] : block,
                       std::move(edit)});
}

void propose_for_cycles(const Holds& holds, const std::vector<uint32_t>& roots,
                        Proposals& proposals) {
  const Story& story = holds.story;
  // What a graph has saved lives for as long as any of its results can be reached.
  std::map<uint32_t, Time> graph_ends;
  for (uint32_t index = 0; index < roots.size(); ++index) {
    if (roots[index] == kNone) continue;
    const Work& work = story.works[index];
    Time& end = graph_ends[roots[index]];
    if ((work.marks & format::kRanOutOfMemory) != 0) end = kForever;
    for (const uint32_t block : work.made) end = std::max(end, holds.released(block));
  }
  Edit edit;
  for (uint32_t index = 0; index < story.blocks.size(); ++index) {
    const Block& block = story.blocks[index];
    // One that no variable was seen to hold may have been within reach all along.
    const bool is_saved = holds.is_in_unrun_graph(index);
    if (!block.is_collected || (block.sightings.empty() && !is_saved)) continue;
    Time end = holds.needed_until(index);
    if (is_saved && block.maker != kNone && roots[block.maker] != kNone)
      end = std::max(end, graph_ends[roots[block.maker]]);
    edit.end_at(story, index, end);
  }
  if (edit.empty()) return;
  const uint32_t largest = largest_of(story, edit);
  const Block& block = story.blocks[largest];
  const auto last = std::ranges::max_element(block.sightings, {}, [&](const Sighting& one) {
    return std::pair(story.is_programs(one), one.until);
  });
  const std::string what = last != block.sightings.end()
                               ? tensor_text(story, code_text(story.variable(*last).path), block)
                               : "A tensor";
  proposals.push_back(
      {"reference_cycle", Cost::none,
       fmt::format(
           "{}, made at {}, is held by a reference cycle until Python's collector runs. Break "
           "the cycle, as with a weakref, or call gc.collect() once it is out of use.",
           what, place_text(story.stack(block))),
       largest, std::move(edit)});
}

}  // namespace

void propose_for_stale_objects(const Holds& holds, Proposals& proposals) {
  const std::vector<uint32_t> roots = holds.graphs(Holds::is_recording);
  propose_for_exceptions(holds, roots, proposals);
  propose_for_cycles(holds, roots, proposals);
}

}  // namespace gpumem::advice

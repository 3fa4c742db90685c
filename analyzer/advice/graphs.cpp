// Graphs that no backward pass uses, and graphs that outlive theirs.
#include <fmt/format.h>

#include "analyzer/advice/holds.h"
#include "analyzer/advice/proposal.h"
#include "analyzer/report/frames.h"

namespace gpumem::advice {
namespace {

bool is_module_call(const report::Frame* frame) {
  return frame->function.ends_with("_wrapped_call_impl");
}

// The program's variable that holds that tensor with its graph, in a list or the like.
const Sighting* storing_sighting(const Story& story, const Block& block) {
  const auto found = std::ranges::find_if(block.sightings, [&](const Sighting& one) {
    return one.has_graph && one.reach != format::Reach::inner && story.is_programs(one) &&
           story.variable(one).whole.ends_with(']');
  });
  return found != block.sightings.end() ? &*found : nullptr;
}

class UnusedGraphs {
 public:
  explicit UnusedGraphs(const Holds& holds) : holds_(holds), story_(holds.story) {
    for (const Work& work : story_.works) {
      if (!work.nodes.empty())
        used_lines_.insert(holds.frames(work).begin(), holds.frames(work).end());
    }
  }

  void propose(Proposals& proposals) {
    const std::vector<uint32_t> roots =
        holds_.graphs([&](const Work& work) { return holds_.is_unrun(work); });
    std::map<uint32_t, std::vector<uint32_t>> graphs;
    for (uint32_t work = 0; work < roots.size(); ++work) {
      if (roots[work] != kNone) graphs[roots[work]].push_back(work);
    }
    for (const auto& [root, works] : graphs) add(works);
    for (auto& [place, line] : lines_) {
      if (line.edit.empty()) continue;
      const std::string cure =
          line.is_sometimes
              ? "In those calls, turn gradients off, as with torch.set_grad_enabled(is_training)."
              : "Wrap it in torch.no_grad().";
      const std::string cause =
          fmt::format("{} {}builds a graph that no backward pass uses", place_text(place),
                      line.is_sometimes ? "sometimes " : "");
      const bool is_stored = !line.keeper.empty();
      proposals.push_back(
          {is_stored ? "graph_kept_by_result" : "unused_graph", Cost::none,
           is_stored ? fmt::format("{}, and {} keeps it. {}", cause, code_text(line.keeper), cure)
                     : fmt::format("{}. {}", cause, cure),
           largest_of(story_, line.edit, Pass::forward), std::move(line.edit)});
    }
  }

 private:
  struct Line {
    Edit edit;
    std::string keeper;
    bool is_sometimes = false;
  };

  // Whether the run ended, or an error came, before the backward pass could.
  bool may_have_been_awaited(const std::vector<uint32_t>& works) const {
    bool was_cut = false;
    bool evaluates = false;
    for (const uint32_t index : works) {
      const Work& work = story_.works[index];
      evaluates |= work.evaluates;
      was_cut |= (work.marks & format::kRanOutOfMemory) != 0 || is_branch(work, true);
      for (const uint32_t block : work.made) {
        const Block& own = story_.blocks[block];
        was_cut |= story_.is_unfinished && own.died == kForever && !own.is_workspace &&
                   !is_followed_by_a_step(own.born);
        was_cut |= std::ranges::any_of(own.sightings, [&](const Sighting& one) {
          return story_.variable(one).is_in_exception;
        });
      }
    }
    return was_cut && !evaluates;
  }

  bool is_followed_by_a_step(Time time) const {
    return !story_.optimizer_steps.empty() && story_.optimizer_steps.back().begin > time;
  }

  // Whether it takes a result of a graph that did run; or, `backwards`, gives it one, which is so
  // of a backward pass that was cut short.
  bool is_branch(const Work& work, bool backwards = false) const {
    if (backwards) {
      if (!story_.is_unfinished && story_.refusals.empty() && story_.summary.pool_failures.empty())
        return false;
      return std::ranges::any_of(work.made, [&](uint32_t block) {
        return std::ranges::any_of(story_.blocks[block].uses, [&](Use use) {
          const Work& user = story_.works[use.index];
          return std::ranges::any_of(user.nodes, [&](uint32_t node) { return has_failed(node); });
        });
      });
    }
    return std::ranges::any_of(work.uses, [&](Use use) {
      const uint32_t maker = story_.blocks[use.index].maker;
      return maker != kNone && !story_.works[maker].nodes.empty();
    });
  }

  // Whether that node's pass ran out of memory, or was the last of a run that did not finish.
  bool has_failed(uint32_t node) const {
    const uint32_t pass = story_.nodes[node].pass;
    if (pass >= story_.backward_passes.size()) return true;
    const Span span = story_.backward_passes[pass];
    return span.end == kForever ||
           std::ranges::any_of(story_.summary.pool_failures, [&](const auto& failure) {
             return span.begin <= failure.events * kTick && failure.events * kTick <= span.end;
           });
  }

  // The model's caller if that line builds no other graph, or else the nearest one that does not.
  const report::Frame* line_of(const Work& work, bool& is_sometimes) const {
    const Holds::Frames& frames = holds_.frames(work);
    const auto call = std::ranges::find_if(frames, is_module_call);
    Holds::Frames order(std::make_reverse_iterator(call), frames.rend());
    order.insert(order.end(), call, frames.end());
    std::erase_if(order,
                  [](const report::Frame* one) { return !report::is_programs_python(*one); });
    const auto unused = std::ranges::find_if(
        order, [&](const report::Frame* one) { return !used_lines_.contains(one); });
    is_sometimes = unused == order.end();
    return !is_sometimes ? *unused : order.empty() ? nullptr : order[0];
  }

  void add(const std::vector<uint32_t>& works) {
    if (may_have_been_awaited(works)) return;
    const auto bytes_made = [&](uint32_t index) {
      uint64_t bytes = 0;
      for (const uint32_t block : story_.works[index].made) bytes += story_.blocks[block].size;
      return std::pair(story_.works[index].is_in_model(), bytes);
    };
    const Work& main = story_.works[*std::ranges::max_element(works, {}, bytes_made)];
    bool is_sometimes = false;
    const report::Frame* place = line_of(main, is_sometimes);
    const bool has_run_part =
        std::ranges::any_of(works, [&](uint32_t index) { return is_branch(story_.works[index]); });
    if (place == nullptr || (is_sometimes && (has_run_part || !main.is_in_model()))) return;
    Line& line = lines_[*place];
    line.is_sometimes = is_sometimes;
    const auto shorten = [&](uint32_t block) {
      if (!story_.blocks[block].is_models())
        line.edit.end_at(story_, block, holds_.needed_until(block));
    };
    for (const uint32_t index : works) {
      for (const Use& use : story_.works[index].uses) shorten(use.index);
      for (const uint32_t block : story_.works[index].made) {
        shorten(block);
        if (const Sighting* sighting = storing_sighting(story_, story_.blocks[block]))
          line.keeper = story_.variable(*sighting).whole.substr(
              0, story_.variable(*sighting).whole.rfind('['));
      }
    }
  }

  const Holds& holds_;
  const Story& story_;
  std::set<const report::Frame*> used_lines_;
  std::map<report::Frame, Line> lines_;
};

// A node lets go of what it saved as soon as it has run.
void propose_for_run_graphs(const Holds& holds, Proposals& proposals) {
  const Story& story = holds.story;
  Edit retained;
  Edit in_contexts;
  uint32_t last_node = kNone;
  std::map<uint32_t, std::pair<size_t, size_t>> counts;  // by pass: blocks saved, and those kept
  std::vector<uint32_t> kept;
  for (uint32_t index = 0; index < story.blocks.size(); ++index) {
    const Block& block = story.blocks[index];
    if (block.is_models() || block.size < kSmallBlock || block.uses.empty() ||
        block.maker == kNone || !story.works[block.maker].is_forward() ||
        holds.is_in_unrun_graph(index))
      continue;
    const uint32_t node = story.works[block.uses.back().index].node;
    if (node == kNone || story.nodes[node].work == kNone) continue;
    const uint32_t pass = story.nodes[node].pass;
    if (pass >= story.backward_passes.size() || story.backward_passes[pass].end == kForever)
      continue;
    const Time needed = holds.needed_until(index);
    const bool is_kept =
        needed < story.backward_passes[pass].end && block.died > story.backward_passes[pass].end;
    ++counts[pass].first;
    if (!is_kept) continue;
    ++counts[pass].second;
    kept.push_back(index);
  }
  for (const uint32_t index : kept) {
    const uint32_t node = story.works[story.blocks[index].uses.back().index].node;
    const auto [saved, late] = counts[story.nodes[node].pass];
    const bool is_functions = story.works[story.nodes[node].work].kind == WorkKind::torch_function;
    if (is_functions) {
      in_contexts.end_at(story, index, holds.needed_until(index));
    } else if (2 * late > saved) {
      retained.end_at(story, index, holds.needed_until(index));
      last_node = node;
    }
  }
  if (!retained.empty()) {
    retained.changes.merge(in_contexts.changes);
    const Work& call = story.work_at(story.backward_passes[story.nodes[last_node].pass].begin);
    proposals.push_back({"retained_graph", Cost::none,
                         fmt::format("The backward pass at {} keeps its graph, which no later pass "
                                     "uses. Leave out retain_graph=True there.",
                                     place_text(story.stack(call))),
                         largest_of(story, retained), std::move(retained)});
  } else if (!in_contexts.empty()) {
    const uint32_t block = largest_of(story, in_contexts);
    const Work& function =
        story.works[story.nodes[story.works[story.blocks[block].uses.back().index].node].work];
    proposals.push_back(
        {"graph_kept_by_result", Cost::none,
         fmt::format("{}, called at {}, keeps tensors after its backward pass, for as long as a "
                     "result of that graph is kept. Store them with ctx.save_for_backward().",
                     code_text(std::string(function.name)), place_text(story.stack(function))),
         block, std::move(in_contexts)});
  }
}

}  // namespace

void propose_for_graphs(const Holds& holds, Proposals& proposals) {
  UnusedGraphs(holds).propose(proposals);
  propose_for_run_graphs(holds, proposals);
}

}  // namespace gpumem::advice

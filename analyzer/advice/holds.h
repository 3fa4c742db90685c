// What keeps each of PyTorch's blocks alive: Python's variables, or a graph.
#pragma once

#include <set>

#include "analyzer/advice/story.h"

namespace gpumem::advice {

class Holds {
 public:
  explicit Holds(const Story& story);

  // When Python let go of it, which is when it would die if no graph held it. What an exception
  // holds counts only `with_exceptions`.
  Time released(uint32_t block, bool with_exceptions = true) const;
  // The same, but not before the backward pass has used it either.
  Time needed_until(uint32_t block, bool with_exceptions = true) const;
  // The last work outside the backward pass that used it, or else the one that made it.
  uint32_t last_forward_work(uint32_t block) const;
  // Those of its sightings that held until it died.
  std::vector<const Sighting*> last_holders(uint32_t block) const;

  // Whether it added to a graph, and no backward pass ran that part.
  bool is_unrun(const Work& work) const {
    return is_recording(work) && work.nodes.empty() && work.kind != WorkKind::torch_function;
  }
  bool is_in_unrun_graph(uint32_t block) const;
  // The same number for the works of one graph, of those that `belongs` takes; else kNone.
  std::vector<uint32_t> graphs(const std::function<bool(const Work&)>& belongs) const;
  static bool is_recording(const Work& work) {
    return work.is_forward() && (work.records || (work.marks & format::kRanOutOfMemory) != 0);
  }

  // Python's frames at a work, outermost first. Equal frames are the same object.
  using Frames = std::vector<const report::Frame*>;
  const Frames& frames(const Work& work) const;
  // When the frame at that depth, from 0, went on from the line that it was on at that work.
  Time statement_end(uint32_t work, size_t depth) const;

  const Story& story;
  // Of the parameters of the models that ran.
  std::set<uint64_t> weight_sizes;
  uint64_t weight_bytes = 0;

 private:
  void find_statements();
  void find_casts();

  std::set<format::SiteId> deep_sites_;  // whose blocks only a deep look finds
  std::map<uint32_t, Time> casts_;       // of weights, which autocast keeps until the model returns
  // By work outside the backward pass: how many outer frames it shares with the one before, and
  // the next that shares fewer.
  std::vector<uint32_t> shared_;
  std::vector<uint32_t> next_fewer_;
  mutable std::map<format::StackId, Frames> frames_;
};

}  // namespace gpumem::advice

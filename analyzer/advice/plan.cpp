#include "analyzer/advice/plan.h"

namespace gpumem::advice {
namespace {

class WayFinder {
 public:
  WayFinder(const Story& story, Replay::Allocator allocator, uint64_t room)
      : story_(story),
        allocator_(allocator),
        room_(room),
        tries_left_(static_cast<int64_t>(kBlocksAllowed / (story.blocks.size() + 1))) {}

  Way find(const Choice& all) {
    // One may undo what another gains, so the whole set is no bound. Each that helps is taken.
    Choice greedy;
    for (uint64_t lowest = height(greedy); !fits(greedy);) {
      const Proposal* best = nullptr;
      for (const Proposal* one : all) {
        if (std::ranges::count(greedy, one) > 0 || one->edit.expands_segments) continue;
        const uint64_t own = height(with(greedy, one));
        if (own < lowest) std::tie(lowest, best) = std::pair(own, one);
      }
      if (best == nullptr) break;
      greedy.push_back(best);
    }
    const auto expanding =
        std::ranges::find_if(all, [](auto* one) { return one->edit.expands_segments; });
    if (!fits(greedy) && expanding != all.end()) greedy.push_back(*expanding);
    const bool is_enough = fits(greedy);
    for (size_t size = 1; size <= (is_enough ? greedy.size() : all.size()) && best_.empty(); ++size)
      try_sets(all, {}, 0, size);
    return best_.empty() ? Way{greedy, is_enough} : Way{best_, true};
  }

 private:
  static constexpr uint64_t kBlocksAllowed = 10'000'000;

  static Choice with(Choice choice, const Proposal* one) {
    choice.push_back(one);
    return choice;
  }
  uint64_t height(const Choice& choice) const {
    return replay_with(story_, choice, true).highest().bytes;
  }
  bool fits(const Choice& choice) const {
    const Replay replay = replay_with(story_, choice, true);
    return replay.highest().bytes <= room_ && replay.play(allocator_, room_).fits;
  }
  // The dearest item counts first.
  static std::vector<Cost> cost_of(const Choice& choice) {
    std::vector<Cost> costs;
    for (const Proposal* one : choice) costs.push_back(one->cost);
    std::ranges::sort(costs, std::greater());
    return costs;
  }

  void try_sets(const Choice& all, const Choice& start, size_t from, size_t size) {
    if (start.size() == size) {
      if ((best_.empty() || cost_of(start) < cost_of(best_)) && --tries_left_ >= 0 && fits(start))
        best_ = start;
      return;
    }
    for (size_t next = from; next < all.size() && tries_left_ > 0; ++next)
      try_sets(all, with(start, all[next]), next + 1, size);
  }

  const Story& story_;
  Replay::Allocator allocator_;
  uint64_t room_;
  int64_t tries_left_;
  Choice best_;
};

}  // namespace

Replay replay_with(const Story& story, const Choice& choice, bool with_fatal_request) {
  std::vector<const Edit*> edits;
  for (const Proposal* one : choice) edits.push_back(&one->edit);
  return {story, edits, with_fatal_request};
}

Way find_way(const Story& story, Replay::Allocator allocator, const Choice& proposals,
             uint64_t room) {
  return WayFinder(story, allocator, room).find(proposals);
}

}  // namespace gpumem::advice

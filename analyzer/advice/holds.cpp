#include "analyzer/advice/holds.h"

#include <numeric>

namespace gpumem::advice {

Holds::Holds(const Story& given) : story(given) {
  for (const Block& block : story.blocks) {
    if (std::ranges::count(block.sightings, format::Reach::deep, &Sighting::reach) > 0)
      deep_sites_.insert(block.site);
    if (block.type != MemoryType::parameters) continue;
    weight_sizes.insert(block.size);
    weight_bytes += block.size;
  }
  find_statements();
  find_casts();
}

const Holds::Frames& Holds::frames(const Work& work) const {
  const auto [entry, is_new] = frames_.try_emplace(work.stack);
  if (!is_new) return entry->second;
  const report::Stack& stack = story.stack(work);
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
    if (frame->language) entry->second.push_back(&*frame);
  }
  return entry->second;
}

void Holds::find_statements() {
  const auto count = static_cast<uint32_t>(story.works.size());
  shared_.assign(count, kNone);
  next_fewer_.assign(count, count);
  const Frames* last = nullptr;
  std::vector<uint32_t> waiting;
  for (uint32_t index = 0; index < count; ++index) {
    if (story.works[index].pass != Pass::backward) {
      const Frames& own = frames(story.works[index]);
      shared_[index] = last != nullptr ? std::ranges::mismatch(own, *last).in1 - own.begin() : 0;
      last = &own;
    }
    for (; !waiting.empty() && shared_[waiting.back()] > shared_[index]; waiting.pop_back())
      next_fewer_[waiting.back()] = index;
    waiting.push_back(index);
  }
}

Time Holds::statement_end(uint32_t work, size_t depth) const {
  uint32_t next = work + 1;
  while (next < shared_.size() && shared_[next] > depth) next = next_fewer_[next];
  return std::max(story.works[work].end, story.end_of(story.works[next - 1]));
}

void Holds::find_casts() {
  Time model_end = 0;
  for (size_t index = story.works.size(); index-- > 0;) {
    const Work& work = story.works[index];
    model_end = !work.is_in_model() ? 0 : std::max(model_end, work.end);
    if (model_end == 0) continue;
    for (const Use& use : work.uses) {
      if (story.blocks[use.index].type != MemoryType::parameters) continue;
      const auto cast = std::ranges::find_if(work.made, [&](uint32_t made) {
        const Block& block = story.blocks[made];
        return 2 * block.size == use.bytes && block.died > work.end && block.sightings.empty();
      });
      if (cast != work.made.end() && work.made.size() > 1) casts_[*cast] = model_end;
    }
  }
}

uint32_t Holds::last_forward_work(uint32_t block) const {
  const std::vector<Use>& uses = story.blocks[block].uses;
  for (auto use = uses.rbegin(); use != uses.rend(); ++use) {
    if (story.works[use->index].pass != Pass::backward) return use->index;
  }
  return story.blocks[block].maker;
}

Time Holds::released(uint32_t number, bool with_exceptions) const {
  const Block& block = story.blocks[number];
  const uint32_t last = last_forward_work(number);
  Time time = last != kNone ? story.works[last].end : block.born;
  bool is_seen_deep = false;
  for (const Sighting& sighting : block.sightings) {
    is_seen_deep |= sighting.reach == format::Reach::deep;
    if (with_exceptions || !story.variable(sighting).is_in_exception)
      time = std::max(time, sighting.until);
  }
  if (const auto cast = casts_.find(number); cast != casts_.end())
    time = std::max(time, cast->second);
  const bool may_be_hidden =
      !is_seen_deep && with_exceptions && deep_sites_.contains(block.site) && !block.is_collected;
  if (may_be_hidden || block.is_workspace || block.has_escaped) return block.died;
  return std::min(time, block.died - 1) + 1;
}

Time Holds::needed_until(uint32_t number, bool with_exceptions) const {
  const Block& block = story.blocks[number];
  Time time = released(number, with_exceptions);
  for (const Use& use : block.uses) time = std::max(time, story.end_of(story.works[use.index]) + 1);
  return std::min(time, block.died);
}

std::vector<const Sighting*> Holds::last_holders(uint32_t number) const {
  const Block& block = story.blocks[number];
  std::vector<const Sighting*> holders;
  for (const Sighting& sighting : block.sightings) {
    if (sighting.until >= block.last_look) holders.push_back(&sighting);
  }
  return holders;
}

bool Holds::is_in_unrun_graph(uint32_t number) const {
  const Block& block = story.blocks[number];
  if (block.is_models()) return false;
  return (block.maker != kNone && is_unrun(story.works[block.maker])) ||
         std::ranges::any_of(block.uses, [&](Use use) { return is_unrun(story.works[use.index]); });
}

std::vector<uint32_t> Holds::graphs(const std::function<bool(const Work&)>& belongs) const {
  std::vector<uint32_t> roots(story.works.size(), kNone);
  const auto root_of = [&](uint32_t work) {
    while (roots[work] != work) work = roots[work] = roots[roots[work]];
    return work;
  };
  for (uint32_t index = 0; index < roots.size(); ++index) {
    if (!belongs(story.works[index])) continue;
    roots[index] = index;
    for (const Use& use : story.works[index].uses) {
      const Block& block = story.blocks[use.index];
      if (block.maker < index && roots[block.maker] != kNone && !block.is_models())
        roots[root_of(index)] = root_of(block.maker);
    }
  }
  for (uint32_t index = 0; index < roots.size(); ++index) {
    if (roots[index] != kNone) roots[index] = root_of(index);
  }
  return roots;
}

}  // namespace gpumem::advice

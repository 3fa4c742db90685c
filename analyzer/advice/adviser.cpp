#include "analyzer/advice/adviser.h"

#include "analyzer/advice/holds.h"

namespace gpumem::advice {
namespace {

constexpr const char* kCostNames[] = {"none", "time", "numerics"};
constexpr size_t kMostPriced = 24;
constexpr size_t kMostInPlans = 12;

uint64_t less(uint64_t before, uint64_t after) { return before - std::min(before, after); }

// It counts in an excerpt's levels, but how it was made and used is not known.
bool is_old(const Story& story, const Block& block) {
  return block.born <= story.start && block.died > story.priced.begin;
}

// Compiled code and custom functions allocate for reasons that no operator shows.
bool is_mostly_operators(const Story& story) {
  uint64_t bytes[2] = {};
  for (const Block& block : story.blocks) {
    if ((block.pass != Pass::forward && block.pass != Pass::inference) || block.born <= story.start)
      continue;
    const bool is_known =
        block.maker != kNone && story.works[block.maker].kind == WorkKind::torch_operator;
    bytes[is_known ? 1 : 0] += block.size;
  }
  return bytes[1] > 10 * bytes[0];
}

}  // namespace

Adviser::Adviser(const Story& story, const report::Device& device, std::optional<uint64_t> room)
    : story_(story),
      device_(device),
      room_(room),
      unchanged_(story, {}),
      height_(unchanged_.highest()),
      allocator_(allocator_of(story, unchanged_)),
      outcome_(unchanged_.play(allocator_)),
      least_saving_(story.is_pytorchs ? std::max<uint64_t>(height_.bytes / 50, 1 << 20)
                                      : std::max<uint64_t>(height_.bytes / 100, 1)) {
  propose();
  // Only what is alive at the peak can lower it.
  std::vector<std::pair<uint64_t, const Proposal*>> order;
  for (const Proposal& proposal : proposals_) {
    const uint64_t bytes =
        proposal.edit.expands_segments ? UINT64_MAX : bytes_changed(proposal.edit, height_.time);
    if (bytes >= least_saving_ || story.fatal_request) order.emplace_back(bytes, &proposal);
  }
  std::ranges::stable_sort(order, std::greater(), [](const auto& one) { return one.first; });
  order.resize(std::min(order.size(), kMostPriced));
  for (const auto& [bytes, proposal] : order) {
    report::Advice advice = priced(*proposal);
    if (advice.saves >= least_saving_) items_.push_back({proposal, std::move(advice)});
  }
  std::ranges::stable_sort(items_, std::greater(),
                           [](const Item& one) { return one.advice.saves; });
}

void Adviser::propose() {
  if (!story_.is_pytorchs) {
    if (story_.summary.has_uses && !story_.summary.has_frameworks_pool(story_.part.account))
      propose_for_buffers(story_, height_.time, proposals_);
    return drop_those_with_old_blocks(0);
  }
  propose_for_optimizers(story_, proposals_);
  propose_for_gradients(story_, proposals_);
  propose_expanding(story_, allocator_, proposals_);
  if (!story_.summary.has_uses) return;
  const Holds holds(story_);
  const size_t without_uses = proposals_.size();
  propose_for_graphs(holds, proposals_);
  propose_for_stale_objects(holds, proposals_);
  propose_for_variables(holds, proposals_);
  drop_those_with_old_blocks(without_uses);
  // A trade changes the whole step, so it cannot be priced from a part of one.
  const bool has_whole_step = !story_.fatal_request || !story_.optimizer_steps.empty();
  uint64_t old_activations = 0;
  for (const Block& block : story_.blocks) {
    if (is_old(story_, block) && block.pass == Pass::forward && !block.is_models())
      old_activations += block.size;
  }
  if (!has_whole_step || old_activations >= least_saving_ || !is_mostly_operators(story_)) return;
  propose_checkpoints(holds, proposals_);
  propose_smaller_batch(story_, proposals_);
  propose_lower_precision(holds, proposals_);
  propose_chunked_loss(story_, proposals_);
}

// A change to a line would change its old blocks too, by nobody knows how much.
void Adviser::drop_those_with_old_blocks(size_t first) {
  std::set<format::SiteId> sites;
  for (const Block& block : story_.blocks) {
    if (is_old(story_, block)) sites.insert(block.site);
  }
  const auto has_old = [&](const Proposal& proposal) {
    return std::ranges::any_of(proposal.edit.changes, [&](const auto& change) {
      return sites.contains(story_.blocks[change.first].site);
    });
  };
  const auto start = proposals_.begin() + static_cast<ptrdiff_t>(first);
  proposals_.erase(std::remove_if(start, proposals_.end(), has_old), proposals_.end());
}

// Of the blocks that it takes away or shrinks at that time, or else at any.
uint64_t Adviser::bytes_changed(const Edit& edit, std::optional<Time> time, uint64_t* count) const {
  uint64_t bytes = 0;
  for (const auto& [index, change] : edit.changes) {
    const Block& block = story_.blocks[index];
    const bool is_the_same =
        time && change.scale == 1 && change.born <= *time && *time < change.died;
    if ((time && !block.is_alive_at(*time)) || is_the_same) continue;
    bytes += block.size;
    if (count != nullptr) ++*count;
  }
  return bytes;
}

uint64_t Adviser::saving(const Choice& choice, bool of_peak) const {
  const auto figure = [&](const Replay::Outcome& one) { return of_peak ? one.peak : one.in_use; };
  const uint64_t saved =
      less(figure(outcome_), figure(replay_with(story_, choice).play(allocator_)));
  if (!story_.fatal_request || (saved >= least_saving_ && !(of_peak && story_.has_pool)))
    return saved;
  // The peak that a failed run reached may not be the one that it died of.
  if (of_peak && story_.has_pool) return less(smallest_room({}), smallest_room(choice));
  return less(replay_with(story_, {}, true).highest().bytes,
              replay_with(story_, choice, true).highest().bytes);
}

report::Advice Adviser::priced(const Proposal& proposal) const {
  const bool of_peak = !story_.has_pool || proposal.edit.expands_segments;
  const Block& block = story_.blocks[proposal.block];
  format::Holding held;
  held.bytes = bytes_changed(proposal.edit, height_.time, &held.count);
  if (held.empty()) held = {block.size, 1};
  const replay::SiteTable& sites = story_.run.sites;
  return {proposal.kind,
          proposal.message,
          device_.device,
          device_.host,
          of_peak ? "peak" : "in_use",
          saving({&proposal}, of_peak),
          kCostNames[static_cast<size_t>(proposal.cost)],
          sites.site(sites.group(story_.part.process, block.site), held)};
}

void Adviser::each_level(const Choice& choice, const Replay::Visit& visit) const {
  const Replay replay = replay_with(story_, choice);
  if (choice.size() != 1 || !choice[0]->edit.expands_segments) return replay.each_level(visit);
  replay.play(allocator_, std::nullopt, visit);
}

std::optional<report::Plan> Adviser::plan(bool has_no_room, Choice& choice) const {
  report::Plan plan;
  if (has_no_room && room_ && knows_allocator()) {
    Choice candidates;
    for (const Item& item : items_) candidates.push_back(item.proposal);
    // One that saves nothing alone may be needed once another has lowered the peak.
    std::multimap<uint64_t, const Proposal*, std::greater<>> others;
    for (const Proposal& one : proposals_) {
      const uint64_t bytes =
          one.edit.expands_segments ? UINT64_MAX : bytes_changed(one.edit, std::nullopt);
      if (std::ranges::count(candidates, &one) == 0 && bytes >= least_saving_)
        others.emplace(bytes, &one);
    }
    for (const auto& [bytes, one] : others) candidates.push_back(one);
    candidates.resize(std::min(candidates.size(), kMostInPlans));
    const Way way = find_way(story_, allocator_, candidates, *room_);
    choice = way.choice;
    if (!way.fits || !story_.fatal_request) plan.fits = way.fits;
  } else {
    for (const Item& item : items_) {
      if (item.proposal->cost == Cost::none && !item.proposal->edit.expands_segments)
        choice.push_back(item.proposal);
    }
    if (choice.size() < 2 || has_no_room) choice.clear();
    plan.fits = true;
  }
  if (choice.empty()) return std::nullopt;
  for (const Proposal* one : choice) plan.items.push_back(priced(*one));
  std::ranges::stable_sort(plan.items, std::greater(), &report::Advice::saves);
  plan.saves = saving(choice, !story_.has_pool);
  return plan;
}

}  // namespace gpumem::advice

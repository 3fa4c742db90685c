#include "analyzer/advice/pricing.h"

#include <cmath>

#include "analyzer/replay/pool_model.h"

namespace gpumem::advice {
namespace {

constexpr uint64_t kPage = 2 << 20;
constexpr uint64_t kStreamOrderedStep = 32 << 20;
constexpr uint64_t kPastAnyCard = uint64_t{1} << 50;

uint64_t whole_units(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

Life scaled(Life life, double scale) {
  life.size = std::min(life.size, kPastAnyCard);
  if (scale == 1) return life;
  life.size = static_cast<uint64_t>(std::ceil(static_cast<double>(life.size) * scale));
  if (life.in_pool) life.size = whole_units(life.size, 512);
  life.slack = 0;
  return life;
}

// What a process has on a card: a pool for each stream, and the blocks outside them.
class Card {
 public:
  Card(bool expands, bool segments_descend, uint64_t room)
      : expands_(expands), descend_(segments_descend), room_(room) {}

  // False if there is no room.
  bool allocate(const Life& life, replay::PoolModel::Place& place) {
    replay::PoolModel& pool = pools_.try_emplace(life.stream, expands_, descend_).first->second;
    if (!expands_ && room_ < kPastAnyCard) {
      const uint64_t growth = pool.growth_for(life.size);
      if (growth > 0 && !has_room(occupied() + growth)) release();
      if (growth > 0 && !has_room(occupied() + growth)) return false;
    }
    const uint64_t others = occupied() - reserved() +
                            (expands_ ? in_use() - pool.in_use() : reserved() - pool.reserved());
    const auto found = pool.allocate(life.size, room_ - std::min(room_, others));
    if (found) place = *found;
    return found.has_value();
  }
  void free(const Life& life, replay::PoolModel::Place place) {
    pools_.at(life.stream).free(place);
  }
  void release() {
    for (auto& [stream, pool] : pools_) pool.release_free_segments();
  }

  // Small blocks share pages. Near the card's end, a stream-ordered pool takes no more than it
  // needs.
  bool change_outside(const Life& life, bool is_birth) {
    const bool has_own_pages = !life.is_stream_ordered && life.size > kPage / 2;
    const uint64_t sign = is_birth ? 1 : -uint64_t{1};
    (life.is_stream_ordered ? stream_ordered_ : paged_) +=
        sign * whole_units(life.size, has_own_pages ? kPage : 512);
    outside_ += sign * life.size;
    step_ = life.is_stream_ordered ? kPage : kStreamOrderedStep;
    return !is_birth || has_room(occupied() - (expands_ ? reserved() - in_use() : 0));
  }

  uint64_t in_use() const { return sum(&replay::PoolModel::in_use); }
  uint64_t reserved() const { return sum(&replay::PoolModel::reserved); }
  uint64_t counted() const { return reserved() + outside_; }
  uint64_t occupied() const { return reserved() + paged_ + whole_units(stream_ordered_, step_); }
  uint64_t next_room() const { return next_room_; }

 private:
  uint64_t sum(uint64_t (replay::PoolModel::*figure)() const) const {
    uint64_t bytes = 0;
    for (const auto& [stream, pool] : pools_) bytes += (pool.*figure)();
    return bytes;
  }
  bool has_room(uint64_t bytes) {
    if (bytes > room_) next_room_ = std::min(next_room_, bytes);
    return bytes <= room_;
  }

  bool expands_;
  bool descend_;
  uint64_t room_;
  std::map<uint32_t, replay::PoolModel> pools_;
  uint64_t outside_ = 0;
  uint64_t paged_ = 0;
  uint64_t stream_ordered_ = 0;
  uint64_t step_ = kPage;
  uint64_t next_room_ = UINT64_MAX;
};

}  // namespace

Replay::Replay(const Story& story, Edits edits, bool with_fatal_request)
    : story_(story),
      lives_(story.blocks.begin(), story.blocks.end()),
      expands_(story.maps_segments) {
  std::vector<double> scales(lives_.size(), 1);
  for (const Edit* edit : edits) {
    expands_ |= edit->expands_segments;
    for (const auto& [block, change] : edit->changes) {
      lives_[block].born = std::max(lives_[block].born, change.born);
      lives_[block].died = std::min(lives_[block].died, change.died);
      scales[block] *= change.scale;
    }
  }
  for (size_t block = 0; block < scales.size(); ++block)
    lives_[block] = scaled(lives_[block], scales[block]);
  for (const Edit* edit : edits) {
    for (const Edit::Addition& addition : edit->additions) {
      double scale = addition.scale;
      for (const Edit* other : edits) {
        const auto change = other->changes.find(addition.like);
        if (other != edit && change != other->changes.end()) scale *= change->second.scale;
      }
      Life& life = lives_.emplace_back(scaled(story.blocks[addition.like], scale));
      life.born = addition.born;
      life.died = addition.died;
    }
  }
  if (with_fatal_request && story.fatal_request) lives_.push_back(scaled(*story.fatal_request, 1));
  steps_.reserve(2 * lives_.size());
  for (uint32_t index = 0; index < lives_.size(); ++index) {
    const Life& life = lives_[index];
    if (life.size == 0 || life.born >= life.died) continue;
    steps_.push_back({life.born, true, index});
    if (life.died != kForever) steps_.push_back({life.died, false, index});
  }
  std::ranges::sort(steps_);
}

void Replay::each_level(const Visit& visit) const {
  uint64_t level = 0;
  for (const Step& step : steps_) {
    const Life& life = lives_[step.life];
    if (!story_.counts(life)) continue;
    level += step.is_birth ? life.size + life.slack : -(life.size + life.slack);
    if (story_.priced.begin <= step.time && step.time <= story_.priced.end) visit(step.time, level);
  }
}

Replay::Height Replay::highest() const {
  Height height;
  each_level([&](Time time, uint64_t level) {
    if (level > height.bytes) height = {level, time};
  });
  return height;
}

Replay::Outcome Replay::play(Allocator allocator, std::optional<uint64_t> room,
                             const Visit& visit) const {
  Outcome outcome;
  if (story_.has_pool && !allocator.is_modelled) return {.in_use = highest().bytes};
  if (story_.is_excerpt) return {.peak = highest().bytes};
  Card card(expands_, allocator.segments_descend, room.value_or(UINT64_MAX / 2));
  std::vector<Time> releases = story_.releases;
  if (!room) releases.insert(releases.end(), story_.refusals.begin(), story_.refusals.end());
  std::ranges::sort(releases, std::greater());
  std::vector<replay::PoolModel::Place> places(lives_.size());
  for (const Step& step : steps_) {
    if (!releases.empty() && releases.back() < step.time) card.release();
    while (!releases.empty() && releases.back() < step.time) releases.pop_back();
    const Life& life = lives_[step.life];
    if (!life.in_pool) {
      outcome.fits = card.change_outside(life, step.is_birth);
    } else if (step.is_birth) {
      outcome.fits = card.allocate(life, places[step.life]);
    } else {
      card.free(life, places[step.life]);
    }
    if (!outcome.fits) break;
    if (!step.is_birth) continue;
    if (visit) visit(step.time, card.counted());
    outcome.in_use = std::max(outcome.in_use, card.in_use());
    outcome.peak = std::max(outcome.peak, card.counted());
    outcome.occupied = std::max(outcome.occupied, card.occupied());
  }
  outcome.next_room = card.next_room();
  return outcome;
}

// More room does not always help, since the pool then gives its segments back at other moments. So
// this climbs from below, to each next size at which anything would go otherwise.
uint64_t Replay::smallest_room(Allocator allocator) const {
  constexpr uint64_t kStepsAllowed = 10'000'000;
  const auto fits = [&](uint64_t room) { return play(allocator, room).fits; };
  const uint64_t enough = play(allocator, kPastAnyCard).occupied + 2 * kStreamOrderedStep;
  uint64_t failing = std::min(highest().bytes, enough) / 100 * 97;
  const uint64_t stride =
      (enough - failing) / std::clamp<uint64_t>(kStepsAllowed / (steps_.size() + 1), 4, 200) + 1;
  uint64_t room = failing;
  for (Outcome outcome; room < enough && !(outcome = play(allocator, room)).fits;) {
    const bool knows_next = outcome.next_room != UINT64_MAX && !expands_;
    failing = knows_next ? outcome.next_room - 1 : room;
    room = std::min(enough, std::max(failing + 1, room + stride));
  }
  while (room > failing + 1) {
    const uint64_t middle = failing + (room - failing) / 2;
    const Outcome outcome = play(allocator, middle);
    if (outcome.fits) room = expands_ ? middle : std::clamp(outcome.occupied, failing + 1, middle);
    if (!outcome.fits) failing = expands_ ? middle : std::min(room, outcome.next_room) - 1;
    if (expands_ && room - failing < kPage) break;
  }
  while (room > kPage && fits(room / 50 * 49)) room = room / 50 * 49;
  return room;
}

Replay::Allocator allocator_of(const Story& story, const Replay& unchanged) {
  // Where the pool put a block depends on all that came before.
  if (!story.is_pytorchs || story.is_excerpt) return {};
  const uint64_t in_use = unchanged.highest().bytes;
  const uint64_t peak = story.run.counters(story.part).peak;
  const auto distance = [](uint64_t one, uint64_t other) {
    return std::max(one, other) - std::min(one, other);
  };
  Replay::Allocator best;
  // What a pool that maps its pages took for a request that then failed is no part of the story.
  const bool knows_peak = !story.is_cut_short &&
                          !(story.maps_segments && !story.refusals.empty()) && !story.fatal_request;
  uint64_t least = peak / 50 + 1;
  for (const bool descend : {true, false}) {
    const Replay::Outcome outcome = unchanged.play({true, descend});
    const uint64_t error =
        distance(outcome.in_use, in_use) + (knows_peak ? distance(outcome.peak, peak) : 0);
    if (error < least) best = {true, descend};
    least = std::min(least, error);
    if (error == 0) break;
  }
  return best;
}

}  // namespace gpumem::advice

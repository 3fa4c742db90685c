// Finds the loops of a program that marks none, from the allocations that it repeats.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "analyzer/capture/process_log.h"
#include "gpumem/base/flat_map.h"

namespace gpumem::loops {

// Following a loop takes a copy of each site's level. This many of a process's scopes are followed,
// and as many unmarked loops, and as many again of the unmarked ones that keep memory.
inline constexpr size_t kMostLoops = 64;

// A site's allocations of one size, or of any.
struct Call {
  format::SiteId site = format::SiteId::none;
  std::optional<uint64_t> size = {};
};

// Distinct for sizes under 1 TiB.
inline uint64_t size_key(format::SiteId site, uint64_t size) {
  return (uint64_t{static_cast<uint32_t>(site)} << 40 ^ size) & INT64_MAX;
}

// Each of these calls begins a step.
struct Period {
  Call call;
  uint64_t first = 0;  // by their events' numbers
  uint64_t last = 0;

  bool has(const capture::NumberedEvent& event) const {
    return event.number >= first && event.number <= last &&
           event.size == call.size.value_or(event.size);
  }
  bool lies_mostly_in(uint64_t from, uint64_t to) const {
    return std::min(last, to) > std::max(first, from) + (last - first) / 2;
  }
};

class Repetitions {
 public:
  explicit Repetitions(size_t sites) : by_site_(sites) {}

  // Any event that has a site, as one of that site's. Only those that are unmarked can make a
  // period.
  void add(format::SiteId id, const capture::NumberedEvent& event, bool is_unmarked) {
    const bool allocates = event.type == format::EventType::allocation && event.size > 0;
    if (!allocates && event.type != format::EventType::free) return;
    SiteTally& site = by_site_[index_of(id)];
    Size* size = by_form_.find(event, [&] { return size_of(id, event.size, allocates); });
    if (size != nullptr) size->blocks.change(allocates);
    site.blocks.change(allocates);
    if (!allocates) return;
    if (!is_unmarked || site.sizes == 0) return;
    site.add(event.number, ++clock_);
    if (size != nullptr) size->tally->add(event.number, clock_);
  }

  // The same for a marked event, with less to look up. False if it is the first of its form.
  bool add_known(const capture::NumberedEvent& event) {
    Size* size = by_form_.known(event);
    if (size == nullptr) return false;
    size->blocks.change(event.type == format::EventType::allocation);
    size->sites_blocks->change(event.type == format::EventType::allocation);
    return true;
  }

  void on_opening() { by_form_.clear(); }

  // A pool takes its segments in a rhythm of its own, so those mark no loop.
  void became_segment(format::SiteId site, uint64_t size);

  struct Periods {
    std::vector<Period> followed;                // one for each loop, the longest first
    std::vector<format::SiteId> past_the_limit;  // of repeated calls whose blocks piled up
  };
  Periods periods();
  // Sizes of which a site with other sizes held several blocks at once.
  std::vector<Call> kept_sizes();

 private:
  // Of unmarked calls, whose clock counts the unmarked allocations.
  struct Tally {
    Period period;
    uint64_t count = 0;
    uint64_t segments = 0;
    uint64_t began = 0;
    uint64_t ended = 0;
    double squared_waits = 0;
    uint64_t most_held = 0;  // blocks, whether their calls were marked or not

    void add(uint64_t number, uint64_t clock) {
      if (count++ == 0) {
        period.first = number;
        began = ended = clock;
      }
      const auto wait = static_cast<double>(clock - std::exchange(ended, clock));
      squared_waits += wait * wait;
      period.last = number;
    }
    uint64_t span() const { return ended - began; }
    double mean_wait() const {
      return static_cast<double>(span()) / static_cast<double>(count - 1);
    }
    bool is_regular() const;
  };
  struct Blocks {
    uint32_t held = 0;
    uint32_t most_held = 0;

    void change(bool allocates) {
      if (allocates) most_held = std::max(most_held, ++held);
      if (!allocates && held > 0) --held;
    }
  };
  struct SiteTally : Tally {
    Blocks blocks;
    uint64_t sizes = 0;
  };

  // What every event needs is apart, so that it stays in the cache.
  struct Size {
    Blocks blocks;
    Blocks* sites_blocks;
    Tally* tally;
  };

  // Null for a size that is not known, unless it `adds` one within the limits.
  [[gnu::noinline]] Size* size_of(format::SiteId id, uint64_t size, bool adds);
  std::vector<Tally> repeated_calls();
  std::optional<Period> loop_within(const Tally& whole, const std::vector<Tally>& calls);

  std::vector<SiteTally> by_site_;
  std::deque<Tally> tallies_;
  std::deque<Size> sizes_;
  FlatMap<Size*> by_size_;
  capture::ByForm<Size> by_form_;
  uint64_t clock_ = 0;
};

}  // namespace gpumem::loops

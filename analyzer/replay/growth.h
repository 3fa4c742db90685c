// Reads what each site holds at the ends of the steps of each loop. growth_judge.h says what that
// comes to.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analyzer/capture/process_log.h"
#include "analyzer/loops/loops.h"
#include "analyzer/loops/trend.h"
#include "analyzer/replay/site_table.h"

namespace gpumem::replay {

class Growth {
 public:
  // What a group holds in one account; or only in blocks of one size, as a part of that.
  struct Series {
    format::Account account;
    Group group;
    std::optional<size_t> part_of = {};
    format::Holding now = {};
    format::Holding before_log = {};
    uint64_t torn_down = 0;    // since its last allocation
    uint64_t emptied_at = 0;   // by the event's number
    uint64_t others_then = 0;  // the account's bytes at that moment
    uint64_t most_blocks = 0;
    uint64_t shrank_at = 0;       // the last event that left a quarter of four or more
    uint64_t shrank_earlier = 0;  // the last such before it that an allocation followed

    // The last time that it gave most of its blocks back and the program went on to allocate.
    uint64_t gave_back_at(uint64_t last_allocation) const {
      return last_allocation > shrank_at ? shrank_at : shrank_earlier;
    }
    // `total` is the account's bytes after it.
    void add(const capture::NumberedEvent& event, uint64_t last_allocation, uint64_t total) {
      now += change_of(event);
      if (event.type == format::EventType::allocation) torn_down = 0;
      if (event.type == format::EventType::teardown) torn_down += event.size;
      most_blocks = std::max(most_blocks, now.count);
      if (event.type != format::EventType::free) return;
      if (std::max<uint64_t>(4 * now.count, 4) <= most_blocks) {
        shrank_earlier = gave_back_at(last_allocation);
        shrank_at = event.number;
        most_blocks = now.count;
      }
      // With no branch, since that one would often be mispredicted.
      const uint64_t if_empty = -static_cast<uint64_t>(now.bytes == 0);
      emptied_at += (event.number - emptied_at) & if_empty;
      others_then += (total - others_then) & if_empty;
    }
  };
  // A series' level from one of a loop's ends on.
  struct Change {
    size_t end;
    format::Holding held;
    bool was_emptied;
  };
  struct Track {
    std::map<size_t, std::vector<Change>> changes;  // by series
    std::map<format::Account, uint64_t> first_totals;
    size_t next_end = 0;
    std::vector<uint64_t> levels;  // by series, as last read
  };
  struct Process : loops::ProcessLoops {
    std::vector<Series> series;
    std::vector<Track> tracks;  // by loop
    uint64_t last_allocation = 0;
    std::map<format::Account, std::vector<loops::Reading>>
        dropped_floors;  // from the coarse timeline

    // Of a series that changed, at each of the loop's ends.
    std::vector<loops::Reading> readings(size_t loop, size_t index) const;
  };

  Growth(const capture::Capture& capture, const SiteTable& sites);
  Growth(const Growth&) = delete;
  Growth& operator=(const Growth&) = delete;
  ~Growth() = default;

  auto listener(size_t process) {
    ProcessState& state = processes_[process];
    return [&state, has_loops = !state.tracks.empty(),
            sites = std::span(state.sites)](const capture::NumberedEvent& event) {
      if (!has_loops) return;
      if (event.number > state.due) [[unlikely]]
        read_levels(state, event.number);
      if (event.has_site()) add(state, sites[index_of(event.site)], event);
      if (event.number == state.due) [[unlikely]]
        read_levels(state, event.number + 1);
    };
  }
  void on_opening(size_t process, const format::Totals& opening);
  void on_coarse(size_t process, const capture::CoarseLevel& level);
  void on_end(size_t /*process*/) {}

  // Of the process that made the most.
  std::optional<report::Steps> steps() const;

  // The process's step, if it has one, and how many of them ended.
  std::pair<format::ScopeId, uint64_t> step_of(size_t process) const {
    return {processes_[process].step, processes_[process].steps};
  }
  const Process& of(size_t process) const { return processes_[process]; }

 private:
  struct SiteState {
    Series* series = nullptr;  // none for a pool's segments
    uint64_t* total = nullptr;
    format::SiteId parts_under = format::SiteId::none;  // if any of its sizes is a part
    format::Holding now = {};
  };
  struct ProcessState : Process {
    std::vector<SiteState> sites;
    FlatMap<Series*> parts;
    capture::ByForm<Series> parts_by_form;  // or the whole, for a size that is no part
    std::vector<uint64_t> totals;           // by account
    uint64_t due = UINT64_MAX;              // after that many events, some loop's step ends
    bool has_opened = false;
  };

  void list_series(size_t process, const capture::Summary& summary);
  static void add(ProcessState& state, SiteState& site, const capture::NumberedEvent& event) {
    if (site.series == nullptr) return;
    const format::Holding change = change_of(event);
    site.now += change;
    const uint64_t total = *site.total += change.bytes;
    if (event.type == format::EventType::allocation) state.last_allocation = event.number;
    site.series->add(event, state.last_allocation, total);
    if (site.parts_under == format::SiteId::none) return;
    Series* part = state.parts_by_form.find(event, [&] {
      Series** found = state.parts.find(loops::size_key(site.parts_under, event.size));
      return found != nullptr ? *found : site.series;
    });
    if (part != site.series) part->add(event, state.last_allocation, total);
  }
  // For the steps that end before that event.
  [[gnu::noinline]] static void read_levels(ProcessState& state, uint64_t event);

  const SiteTable& sites_;
  std::vector<ProcessState> processes_;
};

}  // namespace gpumem::replay

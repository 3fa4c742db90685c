// How a run went, for the page: what the Report, which speaks of a few moments, leaves out. It
// takes a replay of its own, and its size is bounded. Times are ns since the run began to record.
#pragma once

#include <set>

#include "analyzer/history/segment_map.h"
#include "analyzer/history/spans.h"

namespace gpumem::history {

struct History {
  struct Failure {
    uint64_t time;
    size_t index;  // DeviceMap's
    // The numbers of its moments, by that index; none where the log was dropped.
    std::map<size_t, uint64_t> moments;
  };

  uint64_t duration = 0;
  std::vector<SlotTable> slots;   // by DeviceMap's index
  std::vector<Track> tracks;      // likewise
  std::vector<size_t> leaders;    // by device: the process that took the most of it
  std::set<size_t> hidden;        // devices that will not be drawn, and so get little room
  std::map<size_t, Spans> spans;  // of the other devices' leaders
  std::vector<Failure> failures;  // as in the report
  std::vector<SegmentMap> maps;
  uint64_t coarse_until = 0;  // before it, some process's holders are not known
};

// `share` histories divide the room that one has.
History read_history(const replay::Run& run, size_t share = 1, const std::set<size_t>& hidden = {});

// At the pools' largest, and at the failure of that number in the report.
void add_segment_maps(const replay::Run& run, std::optional<size_t> failure, History& history);

}  // namespace gpumem::history

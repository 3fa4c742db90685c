// A job's ranks, sorted into those that are alike, and the one that stands out.
#pragma once

#include "analyzer/report/report.h"

namespace gpumem::render {

// From the most telling on.
enum class Fate : uint8_t { out_of_memory, failed, grows, sound };

// A rank is its fullest process on that process's fullest device.
struct Rank {
  const report::Process* process;
  const report::Device* device;
  Fate fate = Fate::sound;

  const report::InUse* pool() const {
    return device->detail && device->detail->in_use ? &*device->detail->in_use : nullptr;
  }
  uint64_t in_use() const { return pool() != nullptr ? pool()->peak : 0; }
};

// Of one fate and one kind of card, and within 1% of the first, which has the highest peak.
using RankGroup = std::vector<Rank>;

struct RankGroups {
  std::vector<RankGroup> groups;  // the outlier's first; the others by their peaks
  size_t usual = 0;               // the group that the outlier is compared with
  size_t ranks = 0;

  // There is none if all are alike.
  const Rank* outlier() const { return groups.size() > 1 ? groups[0].data() : nullptr; }
  const Rank& typical() const { return groups[usual][groups[usual].size() / 2]; }
};

// Whether a section for each device would be too long to read.
bool has_many_ranks(const report::Report& report);

// Processes that have no rank count each for itself.
RankGroups group_ranks(const report::Report& report);

}  // namespace gpumem::render

// What torch.cuda.memory._dump_snapshot() wrote, as plain values that have been checked one by one.
// Whether they agree with each other shows in history.h.
#pragma once

#include <array>
#include <map>

#include "analyzer/snapshots/stack_table.h"

namespace gpumem::snapshots {

// The key under which gpumem's own export says what a reader has to know of its run.
inline constexpr const char* kOwnNotesKey = "gpumem_notes";

enum class Action : uint8_t {
  alloc,
  free_requested,  // the block stops counting as in use
  free_completed,  // and other streams are done with it, so its place is free
  segment_alloc,
  segment_free,
  segment_map,  // pages of an expandable segment
  segment_unmap,
  oom,
};
inline constexpr std::array<std::string_view, 8> kActionNames{
    "alloc",        "free_requested", "free_completed", "segment_alloc",
    "segment_free", "segment_map",    "segment_unmap",  "oom"};

struct Entry {
  Action action = Action::alloc;
  format::StackId stack = format::StackId::none;
  uint32_t stream = 0;      // numbered in the order of their first use
  uint64_t time = 0;        // in Unix microseconds, or 0
  uint64_t address = 0;     // of `oom`: the bytes that the driver had free
  uint64_t size = 0;        // of a block: as it was requested
  uint64_t block_size = 0;  // with what the pool added to that; 0 if it is not told
};

// The settings by which the allocator makes a block larger than its request.
struct Rounding {
  uint64_t max_split_size = UINT64_MAX;
  std::array<uint64_t, 16> divisions{};  // of each power of two, from 1 MiB up
  bool is_told = false;                  // gpumem's export gives each block's size
};

// The last moment is given as the entries that would bring it about.
struct Device {
  std::vector<Entry> segments;  // segment_alloc or segment_map, by address
  std::vector<Entry> blocks;    // alloc, or free_requested for one that waits for other streams
  std::vector<Entry> trace;
};

// In Unix microseconds.
struct Period {
  uint64_t begin;
  uint64_t end;
};

struct Snapshot {
  std::map<format::Account, Device> devices;
  StackTable stacks;
  Rounding rounding;
  std::vector<Period> optimizer_steps;  // in order
  std::vector<std::string> notes;       // from gpumem's export
};

// Throws an Error that names the file and the cause.
Snapshot read_snapshot(const Path& path);

}  // namespace gpumem::snapshots

// One process's blocks on its devices, each with its life, its layer and its type. A type shows
// only later in a block's life, so the blocks are kept, up to a limit.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analyzer/replay/site_table.h"
#include "analyzer/report/layer.h"

namespace gpumem::replay {

using format::MemoryType;
using format::Pass;

inline constexpr uint32_t kNever = UINT32_MAX;
inline constexpr uint32_t kNoLayer = UINT32_MAX;
inline constexpr size_t kMostBlocks = 1'000'000;

// Times count the allocations and frees of the trace.
struct Block {
  uint64_t size = 0;
  uint64_t request = 0;  // 0 if the pool did not tell, as for up to 512 bytes
  uint64_t event = 0;    // the number of its allocation
  uint32_t born = 0;
  uint32_t died = kNever;
  uint32_t step = 0;  // how many had ended before it was born
  uint32_t layer = kNoLayer;
  format::SiteId site = format::SiteId::none;
  uint32_t stream = 0;  // of a pool's block
  uint8_t device = 0;
  MemoryType type = MemoryType::other;
  Pass pass = Pass::outside;
  bool in_pool = false;
  bool is_workspace = false;  // cuBLAS's, which PyTorch keeps for good

  uint64_t own_size() const { return format::own_size(size, request); }
};

struct LayerName {
  std::string name;
  std::string type;

  auto operator<=>(const LayerName&) const = default;
};

// Times.
struct Period {
  uint32_t from = 0;
  uint32_t until = kNever;

  bool has(uint32_t time) const { return from <= time && time < until; }
};

struct Trace {
  Period period;  // it has each block that lived then, and some that were born later
  std::vector<LayerName> layers;
  std::vector<uint32_t> layer_numbers;  // in those, by LayerId
  std::vector<Block> blocks;            // by birth; none is a pool's segment
  std::vector<uint32_t> step_ends;      // times
  // When the program had its pool give back free segments, as with empty_cache().
  std::vector<uint32_t> releases;
  // Each new height of a device's driver total.
  struct Height {
    uint32_t time;
    uint8_t device;
    uint64_t bytes;
  };
  std::vector<Height> heights;
  bool maps_segments = false;  // as with expandable_segments
  bool is_cut_short = false;   // at kMostBlocks
};

// `step` is the scope of the program's steps, if it has no PyTorch's. The log must be whole.
Trace read_trace(const capture::Capture& capture, const SiteTable& sites, size_t process,
                 format::ScopeId step);

// The same in parts, whose periods follow each other. A process with a KV cache is not cut short,
// since its peak is at its last token. Any other has one part.
void read_trace_in_parts(const capture::Capture& capture, const SiteTable& sites, size_t process,
                         format::ScopeId step, const std::function<void(const Trace&)>& take);

}  // namespace gpumem::replay

// One process's blocks on one device, with all that the log says of their use. If the process died
// of a lack of memory there, the story ends at that request.
#pragma once

#include <map>

#include "analyzer/replay/kept.h"
#include "analyzer/replay/run.h"
#include "gpumem/format/uses.h"

namespace gpumem::advice {

using format::MemoryType;
using format::Pass;
using format::WorkKind;

// An event's number times kTick, which leaves room to put others between two.
using Time = uint64_t;
inline constexpr Time kTick = 1 << 20;
inline constexpr Time kForever = UINT64_MAX;
inline constexpr uint32_t kNone = UINT32_MAX;

// All that the allocator has to know of a block.
struct Life {
  uint64_t size = 0;  // as it was asked for
  Time born = 0;
  Time died = kForever;
  uint32_t slack = 0;  // what the pool added to that
  uint32_t stream = 0;
  bool in_pool = false;
  bool is_stream_ordered = false;

  bool is_alive_at(Time time) const { return born <= time && time < died; }
};

// A variable held a block from one look to another.
struct Sighting {
  uint32_t variable;  // an index
  format::Reach reach;
  bool has_graph;
  uint64_t bytes;  // of the tensor, which may be a view
  Time from;
  Time until;
};

// Of a block in a work's list, and of a work in a block's.
struct Use {
  uint32_t index;
  uint64_t bytes;  // 0 if that is not known
};

struct Block : Life {
  format::SiteId site = format::SiteId::none;
  format::ShapeId shape = format::ShapeId::none;
  uint32_t layer = kNone;
  uint32_t maker = kNone;  // the work that allocated it
  uint32_t node = kNone;   // likewise
  MemoryType type = MemoryType::other;
  Pass pass = Pass::outside;
  bool is_workspace = false;
  bool has_escaped = false;   // its address is where uses of it cannot be seen
  bool is_collected = false;  // the collector of cycles freed it
  Time last_look = 0;         // in its life
  std::vector<Use> uses;
  std::vector<Sighting> sightings;

  bool is_models() const { return type <= MemoryType::updater_state || is_workspace; }
};

// An operator, a launch or a copy.
struct Work {
  Time begin = 0;
  Time end = 0;
  std::string_view name;
  format::StackId stack = format::StackId::none;
  uint32_t layer = kNone;
  uint32_t node = kNone;  // that it ran in
  uint32_t marks = 0;     // WorkMarks
  WorkKind kind = WorkKind::launch;
  Pass pass = Pass::outside;
  bool records = false;    // it added to a graph
  bool evaluates = false;  // its model was in evaluation mode
  std::vector<Use> uses;
  std::vector<uint32_t> made;
  std::vector<uint32_t> nodes;  // those of its nodes that ran

  bool is_in_model() const { return pass == Pass::forward || pass == Pass::inference; }
  bool is_forward() const { return pass != Pass::backward && pass != Pass::optimizer; }
};

// One run of a node of the backward pass.
struct Node {
  Time begin;
  Time end;
  uint32_t work;  // that made it
  uint32_t pass;  // an index into the story's
  std::vector<uint32_t> made = {};
};

struct Span {
  Time begin;
  Time end;
};

struct Story {
  const replay::Run& run;
  const replay::Part part;
  const capture::Summary& summary = run.process(part.process);

  std::vector<Block> blocks = {};  // by birth
  std::vector<Work> works = {};    // by beginning
  std::vector<Node> nodes = {};    // likewise
  std::vector<replay::LayerName> layers = {};
  std::vector<Span> backward_passes = {};
  std::vector<Span> optimizer_steps = {};
  std::vector<Time> blind_launches = {};
  std::vector<Time> releases = {};  // when the program had its pool give back its free segments
  std::vector<Time> refusals = {};  // when the pool did so since it was refused
  std::vector<std::pair<Time, uint64_t>> clock = {};  // each change's time in Unix nanoseconds
  std::optional<Life> fatal_request = {};
  bool has_pool = false;
  bool is_pytorchs = false;  // that pool
  bool maps_segments = false;
  bool is_cut_short = false;   // at the most blocks that a trace has
  bool is_unfinished = false;  // so a block that is alive at its end may have had more uses

  // The story of a thinned process is that of the steps around its peak.
  bool is_excerpt = false;
  Time start = 0;  // a block that was born by then has only its later uses
  // An edit cannot change a step that is there only in part, so levels count only in this time.
  Span priced = {0, kForever};
  std::vector<format::BlockDigest::Shape> earlier_shapes = {};

  const capture::VariableRecord& variable(const Sighting& sighting) const {
    return summary.variables[sighting.variable];
  }
  bool is_programs(const Sighting& sighting) const;
  const capture::ShapeRecord* shape(const Block& block) const {
    return block.shape != format::ShapeId::none
               ? &summary.shapes[static_cast<uint32_t>(block.shape) - 1]
               : nullptr;
  }
  const report::Stack& stack(const Work& work) const {
    return run.sites.stack(part.process, work.stack);
  }
  const report::Stack& stack(const Block& block) const {
    return run.sites.stack(part.process, summary.sites[index_of(block.site)].stack);
  }
  // Whether it is of the layer whose peak counts: the pool's, if there is one.
  bool counts(const Life& life) const { return life.in_pool == has_pool; }
  // A saved tensor is held until its node has ended.
  Time end_of(const Work& work) const {
    return work.node != kNone ? std::max(work.end, nodes[work.node].end) : work.end;
  }
  // The work that was under way at that time, or else the one before.
  const Work& work_at(Time time) const;
  // The last launch within that time whose arguments are not known, or 0.
  Time last_blind_launch(Time from, Time until) const;
};

// `has_died` if the process did not recover from its last failure on that device. Nothing if it is
// thinned, and the whole step that has its peak was not kept.
std::optional<Story> read_story(const replay::Run& run, replay::Part part, bool has_died);

}  // namespace gpumem::advice

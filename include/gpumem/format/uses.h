// What --advise adds to the log: which work uses each block, and which of Python's variables hold
// it. These numbers are stored in captures.
#pragma once

#include <cstdint>

#include "gpumem/format/layers.h"

namespace gpumem::format {

// Each counts from 1, in the order of its records in the summary.
enum class ShapeId : uint32_t { none = 0 };
enum class VariableId : uint32_t { none = 0 };

enum class WorkKind : uint8_t {
  torch_operator = 0,
  torch_function = 1,  // a torch.autograd.Function, around the operators that it calls
  launch = 2,
  blind_launch = 3,  // its arguments are not known, so it may use any block
  copy = 4,          // or a memset
  // It puts its blocks' addresses where later work can find them unseen, as a texture does.
  escape = 5,
};
inline constexpr uint32_t kWorkKinds = 6;

// The address of a `work` event.
struct WorkPlace {
  WorkKind kind;
  Pass pass = Pass::outside;
  LayerId layer = LayerId::none;

  constexpr uint64_t number() const {
    return uint64_t{static_cast<uint32_t>(layer)} << 8 | static_cast<uint8_t>(kind) << 4 |
           static_cast<uint8_t>(pass);
  }
  static constexpr WorkPlace of(uint64_t number) {
    return {static_cast<WorkKind>((number >> 4 & 15) % kWorkKinds),
            static_cast<Pass>((number & 15) % kPasses), static_cast<LayerId>(number >> 8)};
  }
};

// The site of a `work_end` event has these bits.
enum WorkMark : uint32_t {
  kRanOutOfMemory = 1,
  kAsksForFloat32 = 2,  // its line names that type
};

// How far a look at Python's variables goes. As in variables.py.
enum class Reach : uint8_t {
  inner = 0,  // the frames within the outermost module's call; it holds for that moment
  outer = 1,  // the other frames; it holds through the inner looks that follow
  deep = 2,   // what only a longer search finds, as in modules; it holds until the next such look
};
inline constexpr uint32_t kReaches = 3;

// Above 0. A node is known by the thread that made it and a number that thread gave.
constexpr uint64_t node_id(uint64_t thread, uint64_t number) { return (thread << 40) + number + 1; }

}  // namespace gpumem::format

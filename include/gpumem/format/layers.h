// What the log says of a block beside its size. These numbers are stored in captures.
#pragma once

#include <cstdint>

namespace gpumem::format {

// They count from 1, in the order of their records in the summary.
enum class LayerId : uint32_t { none = 0 };

// The work that a block was allocated in.
enum class Pass : uint8_t {
  outside = 0,
  forward = 1,
  inference = 2,  // a forward pass that keeps nothing for a backward one
  backward = 3,
  optimizer = 4,
};
inline constexpr uint32_t kPasses = 5;

// As gpumem_memory_type.
enum class MemoryType : uint8_t {
  parameters = 0,
  parameter_gradients = 1,
  updater_state = 2,
  activations = 3,
  activation_gradients = 4,
  working = 5,
  cached = 6,
  other = 7,
};
inline constexpr uint32_t kMemoryTypes = 8;

// The scopes that the shim makes of PyTorch's work.
inline constexpr const char* kStepName = "step";
inline constexpr const char* kForwardName = "forward";
inline constexpr const char* kBackwardName = "backward";
inline constexpr const char* kOptimizerName = "optimizer";

}  // namespace gpumem::format

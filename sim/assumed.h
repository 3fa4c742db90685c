// The sizes that the simulator has to assume, and how far each may be from a real card's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace sim {

// In bytes; but from cudnn_workspace on, in percent of what the stand-in's own rule gives.
enum class Assumed {
  capacity,
  context,
  loaded_code,
  cublas_handle,
  cudnn_handle,
  cusolver_handle,
  cusparse_handle,
  cudnn_workspace,
  cufft_workspace,
  cusolver_workspace,
  cusparse_workspace,
  attention_workspace,
  rnn_workspace,
  curand_state,
};

// As a profile's file and a report name them.
inline constexpr std::array assumed_names = {"capacity",           "context",
                                             "loaded_code",        "cublas_handle",
                                             "cudnn_handle",       "cusolver_handle",
                                             "cusparse_handle",    "cudnn_workspace",
                                             "cufft_workspace",    "cusolver_workspace",
                                             "cusparse_workspace", "attention_workspace",
                                             "rnn_workspace",      "curand_state"};
static_assert(assumed_names.size() == static_cast<size_t>(Assumed::curand_state) + 1);

struct SizeRange {
  uint64_t size = 0;
  uint64_t least = 0;
  uint64_t most = 0;
  bool is_given = false;  // by a profile's file
};

}  // namespace sim

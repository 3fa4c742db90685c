// The options that `gpumem run` and `gpumem fit` share. Those that reach the shim are in
// gpumem/format/options.h, and those that the command itself acts on are in the table here.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/gates/options.h"

namespace gpumem::cli {

struct RunOptions {
  std::vector<std::string> command;
  std::optional<std::string> output;
  bool overwrite = false;
  std::optional<std::string> json;
  std::optional<std::string> html;
  std::optional<std::string> log_placement;  // "1" for standard error, or a file
  std::optional<std::string> simulate;
  std::optional<std::string> values;
  std::optional<std::string> world_size;
  std::optional<std::string> ranks;
  std::vector<std::string> read_backs;
  std::optional<std::string> memory_growth;
  std::optional<std::string> steps;
  std::optional<std::string> timeout;
  std::map<std::string, std::optional<std::string>> for_shim;  // by flag; each has an entry
  bool past_oom = false;
  bool quiet = false;
  gates::Options gates;
  bool is_trial = false;           // `fit` judges it, and `gates` has only what to expect
  bool whole_generations = false;  // `steps` does not count their tokens
};

struct LaunchOption {
  const char* flag;
  std::optional<std::string> RunOptions::* field;
  const char* value_name;
  const char* help;
  bool suits_kernel = false;
};

inline constexpr LaunchOption kLaunchOptions[] = {
    {"--simulate", &RunOptions::simulate, "GPU[xN]",
     "Use no GPU, but simulate one: h100, a100-40gb, t4x2, ... or a profile's FILE", true},
    {"--values", &RunOptions::values, "typical|worst",
     "What the simulator takes unknown values to be (default: typical)", true},
    {"--world-size", &RunOptions::world_size, "N",
     "Simulate a job of N ranks by running only some of them"},
    {"--rank", &RunOptions::ranks, "R[,R...]", "The ranks of that job to run (default: 0)"},
    {"--memory-growth", &RunOptions::memory_growth, "on|off",
     "Whether TensorFlow and JAX take memory as they need it", true},
    {"--timeout", &RunOptions::timeout, "SECONDS", "Stop the program after that long"},
    {"--steps", &RunOptions::steps, "N", "Stop the program after N steps"},
};

}  // namespace gpumem::cli

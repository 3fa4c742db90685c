// Runs the program as if we were not there: it has our descriptors, terminal and process group,
// gets each signal once, and dies if we are killed.
#pragma once

#include <string>
#include <vector>

#include "analyzer/base/io.h"
#include "analyzer/capture/side_files.h"
#include "analyzer/launch/sampler.h"
#include "analyzer/launch/stopper.h"
#include "analyzer/render/shortfall.h"

namespace gpumem::launch {

struct Ending {
  report::Exit exit;
  std::optional<uint64_t> stopped_at;  // monotonic ns, just before the stopper's first signal
  std::vector<capture::LeftoverRecord> leftovers;
  std::optional<std::string> unseen;  // Lookout::problem()
  bool used_outside_ray = false;
};

// How long a program that has succeeded may be outlived, by other processes than those expected.
struct Grace {
  Seconds time;
  render::Expected expected;
};

// Returns when it has ended, or the stopper is done. Unless `keep_descriptors`, we let go of all
// but standard error meanwhile, so that the other end of a pipe sees the program close it. Throws
// if it cannot start.
Ending run_child(const Path& program, const std::vector<std::string>& arguments,
                 bool keep_descriptors, Stopper& stopper, const Sampling& sampling,
                 const Grace& grace);

}  // namespace gpumem::launch

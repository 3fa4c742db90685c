// Runs the program as if we were not there: it has our descriptors, terminal and process group,
// gets each signal once, and dies if we are killed.
#pragma once

#include <string>
#include <vector>

#include "analyzer/base/io.h"
#include "analyzer/launch/sampler.h"
#include "analyzer/launch/stopper.h"
#include "analyzer/report/report.h"

namespace gpumem::launch {

// Returns when it has ended, or the stopper is done. Unless `keep_descriptors`, we let go of all
// but standard error meanwhile, so that the other end of a pipe sees the program close it. Throws
// if it cannot start.
report::Exit run_child(const Path& program, const std::vector<std::string>& arguments,
                       bool keep_descriptors, Stopper& stopper, const Sampling& sampling);

}  // namespace gpumem::launch

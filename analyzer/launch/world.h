// `--world-size`: runs some ranks of a job, each as a copy of the command. The simulator answers
// for the rest, and sim/libraries/nccl_world.h has the variables and files by which we talk to it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/base/io.h"
#include "analyzer/report/world.h"

namespace gpumem::launch {

inline constexpr uint64_t kLargestWorld = 1 << 17;

// Nothing without a size. Throws if there is no such job or rank.
std::optional<report::World> parse_world(const std::optional<std::string>& size,
                                         const std::optional<std::string>& ranks,
                                         bool is_simulated);

// The N of --simulate GPUxN, or else the usual number.
uint64_t cards_of_host(const std::string& gpu);

// Returns what to simulate, which has a card for each rank that runs.
std::string export_world(const report::World& world, const std::string& gpu);

// Call it last, after preload_simulator() and export_run(). It changes both to what starts the
// ranks.
void prepare_ranks(const report::World& world, Path& program, std::vector<std::string>& command);

// Once the program has ended: fills in the others, and adds a problem for ranks that never joined.
void conclude_world(report::World& world, bool succeeded, std::vector<std::string>& problems);

// What `gpumem --start-ranks` does. If one fails, it ends the others, and returns that status.
int start_ranks(std::vector<std::string> command);

}  // namespace gpumem::launch

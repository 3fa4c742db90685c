// The JSON files in a capture folder.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/base/io.h"
#include "analyzer/capture/nvml_record.h"
#include "analyzer/report/world.h"

namespace gpumem::capture {

// Throws unless the folder is a capture of a version that we can read.
void check_manifest(const Path& folder);

struct LeftoverRecord {
  uint64_t pid = 0;
  uint64_t start = 0;  // tells it from a later process with that PID
  std::vector<std::string> command;
};

struct Leftovers {
  std::string space;   // process_space(), in which the PIDs hold
  std::string origin;  // which what they start has in its environment
  std::vector<LeftoverRecord> processes;
};

// What `gpumem run` knows and the shim cannot.
struct RunRecord {
  std::vector<std::string> command;
  std::optional<std::string> simulate;
  std::optional<std::vector<std::string>> read_backs;  // FILE:LINE of each rule
  std::optional<report::World> world;
  std::vector<std::string> problems;
  std::optional<int> code;  // neither of these until the program has ended
  std::optional<int> signal;
  // Only if gpumem stopped the program: why, and which processes of which host were alive then.
  std::optional<std::string> stopped;  // "steps" or "timeout"
  std::optional<std::string> host;
  std::optional<std::vector<uint64_t>> stopped_pids;
  std::optional<uint64_t> stopped_at;    // on that host's monotonic clock, in ns
  std::optional<uint64_t> steps_missed;  // what --steps asked for, unless the program did them
  std::optional<Leftovers> leftovers;    // only if there were any when `run` ended
};

RunRecord read_run_record(const Path& path);
void write_run_record(const Path& folder, std::string_view origin, const RunRecord& record);

struct AssumedFrame {
  std::string function;
  std::string file;
  uint64_t line = 0;
};

// An unknown value that reached the host in a Python program.
struct Assumption {
  std::vector<std::string> assumed;  // each completes "It was assumed that"
  std::vector<AssumedFrame> stack;   // innermost first
};

struct AssumedRange {
  std::string what;
  uint64_t size = 0;
  uint64_t least = 0;
  uint64_t most = 0;
};

// What the simulated driver says of one process. Its books are for tests, and are not read.
struct SimulatorRecord {
  std::string gpu;
  std::vector<std::string> unimplemented;
  std::vector<std::string> caveats;
  std::vector<std::string> private_table_callers;
  std::optional<std::vector<std::string>> stripped_callers;  // those of them with no symbols
  std::optional<std::vector<std::string>> problems;          // what makes the figures wrong
  std::optional<std::vector<std::string>> kept_files;  // checkpoints that it was not let change
  std::optional<uint64_t> context;                     // the bytes that one takes
  std::optional<uint64_t> most_contexts;               // on one device at one time
  std::optional<bool> past_oom;
  std::optional<uint64_t> pid;
  std::optional<std::vector<AssumedRange>> assumed;
  std::optional<std::vector<Assumption>> assumptions;
};

SimulatorRecord read_simulator_record(const Path& path);

// Throws only for a newer version: the byte counts do not depend on this file.
NvmlRecord read_nvml_record(const Path& path);
// Whether it could. A writer that is killed leaves only files that the capture knows as its own.
bool write_nvml_record(const Path& folder, std::string_view origin, const NvmlRecord& record);

}  // namespace gpumem::capture

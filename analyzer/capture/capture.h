// Everything in one or more capture folders except the events, which replay.h streams.
#pragma once

#include <string>
#include <vector>

#include "analyzer/capture/side_files.h"
#include "analyzer/capture/summary.h"

namespace gpumem::capture {

struct Capture {
  std::vector<Path> folders;  // as given
  std::vector<RunRecord> runs;
  std::vector<SimulatorRecord> simulators;
  std::vector<NvmlRecord> nvml;
  std::vector<Summary> processes;         // by host, rank and start
  std::vector<LeftoverRecord> leftovers;  // as they were before the processes were read
  std::vector<std::string> problems;      // files that are missing or unreadable

  // A process's host as the report gives it: not at all in a run on one host.
  std::optional<std::string> host_label(const std::string& host) const {
    return processes.front().host != processes.back().host ? std::optional(host) : std::nullopt;
  }
};

// Throws if a folder is no capture, or of a newer version. Damage only adds a problem.
// With a `rank`, the other ranks' processes are not read; it throws if no process has that rank.
Capture open_capture(const std::vector<Path>& folders, std::optional<uint64_t> rank = std::nullopt);

}  // namespace gpumem::capture

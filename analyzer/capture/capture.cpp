#include "analyzer/capture/capture.h"

#include <algorithm>
#include <functional>
#include <set>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/capture/leftovers.h"
#include "gpumem/format/staging.h"

namespace gpumem::capture {
namespace {

// process-HOST-PID-RANDOM, of any of a process's files.
std::string process_of(const std::string& name) { return name.substr(0, name.find('.')); }

// A note that is gone by now was only there until its process arrived.
void read_unseen_note(const Path& path, Capture& capture) {
  Vec<char> sentence;
  if (!read_file(path.c_str(), sentence, 1024) && errno == ENOENT) return;
  capture.problems.push_back(sentence.empty() ? "a process may have used a GPU unseen"
                                              : valid_utf8(std::string(view(sentence))));
}

void read_entry(const Path& folder, const std::vector<std::string>& names, const std::string& name,
                Capture& capture) {
  const auto is = [&](const char* pattern) { return format::matches(pattern, name.c_str()); };
  const auto has = [&](const char* extension) {
    return std::ranges::binary_search(names, process_of(name) + extension);
  };
  if (is(format::kRunFiles)) {
    const RunRecord& run = capture.runs.emplace_back(read_run_record(folder / name));
    std::ranges::move(still_left(run), std::back_inserter(capture.leftovers));
  } else if (is(format::kUnseenFiles)) {
    read_unseen_note(folder / name, capture);
  } else if (is(format::kSimulatorFiles)) {
    capture.simulators.push_back(read_simulator_record(folder / name));
  } else if (is(format::kNvmlFiles)) {
    capture.nvml.push_back(read_nvml_record(folder / name));
  } else if (is(format::kSummaryFiles) && !has(".staged")) {
    capture.processes.push_back(read_summary(folder / name));
  } else if (is(format::kStagedFiles)) {
    const Text local = format::staging_folder((folder / name).c_str());
    if (local.empty()) {
      throw Error("the records of {} are still on its host's own disk, in the folder that {} names",
                  process_of(name), name);
    }
    capture.processes.push_back(read_summary(Path(local.view()) / (process_of(name) + ".summary")));
  } else if (is(format::kLostFiles)) {
    throw Error("{} used CUDA but could not write its capture", process_of(name));
  } else if (is(format::kSegmentFiles) && !has(".summary") && !has(".staged")) {
    throw Error("the summary of {} is missing", process_of(name));
  }
}

using FileFilter = std::function<bool(const Path& folder, const std::string& name)>;

void read_folder(const Path& folder, const char* pattern, const FileFilter& is_wanted,
                 std::set<std::string>& seen, Capture& capture) {
  std::vector<std::string> names = names_in(folder);
  std::erase_if(names, [&](const std::string& name) { return !is_wanted(folder, name); });
  for (const std::string& name : names) {
    if (!format::matches(pattern, name.c_str()) ||
        !format::is_capture_file(folder.c_str(), name.c_str()) || !seen.insert(name).second)
      continue;
    try {
      read_entry(folder, names, name, capture);
    } catch (const NewerFormat&) {
      throw;
    } catch (const Error& error) {
      capture.problems.emplace_back(error.what());
    }
  }
}

void apply_sightings(std::vector<Summary>& processes) {
  std::map<std::string, uint64_t> latest;
  for (const Summary& process : processes) {
    for (const auto& [name, time] : process.sightings) latest[name] = std::max(latest[name], time);
  }
  for (Summary& process : processes)
    process.last_seen = latest[process.stem.substr(process.stem.rfind('-') + 1)];
}

Capture open_part(const std::vector<Path>& folders, const FileFilter& is_wanted) {
  Capture capture;
  capture.folders = folders;
  // Names are unique to a process, so a folder that is given twice, or copied, counts once.
  std::set<std::string> seen;
  for (const Path& folder : folders) {
    check_manifest(folder);
    // The runs first: a leftover that is gone by then has made all its files.
    read_folder(folder, format::kRunFiles, is_wanted, seen, capture);
    read_folder(folder, "*", is_wanted, seen, capture);
  }
  apply_sightings(capture.processes);
  std::ranges::sort(capture.processes, {}, [](const Summary& process) {
    return std::tie(process.host, process.rank, process.start_time, process.pid);
  });
  return capture;
}

}  // namespace

Capture open_capture(const std::vector<Path>& folders, std::optional<uint64_t> rank) {
  if (!rank) return open_part(folders, [](const Path&, const std::string&) { return true; });
  std::set<uint64_t> ranks;
  std::map<std::string, bool> is_kept;  // by process
  Capture capture = open_part(folders, [&](const Path& folder, const std::string& name) {
    const bool is_of_a_rank = name.starts_with("run-rank") || name.starts_with("nvml-rank");
    if (is_of_a_rank) return name.find(fmt::format("-rank{}.", *rank)) != std::string::npos;
    if (!name.starts_with("process-")) return true;
    // A process that cannot be read is kept, so that its damage is reported.
    const auto [entry, is_new] = is_kept.try_emplace(process_of(name), true);
    if (!is_new) return entry->second;
    if (const auto process = read_process_record(folder / (entry->first + ".summary"))) {
      if (process->rank) ranks.insert(*process->rank);
      entry->second = process->rank == rank;
    }
    return entry->second;
  });
  if (ranks.contains(*rank)) return capture;
  if (ranks.empty()) throw Error("there is no rank {}: no process of this run has a rank", *rank);
  throw Error("there is no rank {} among the {} that used CUDA, from {} to {}", *rank,
              grouped(ranks.size()), *ranks.begin(), *ranks.rbegin());
}

}  // namespace gpumem::capture

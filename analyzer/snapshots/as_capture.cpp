#include "analyzer/snapshots/as_capture.h"

#include "analyzer/base/strings.h"
#include "analyzer/snapshots/log_writer.h"
#include "analyzer/snapshots/pickle.h"
#include "gpumem/base/files.h"

namespace gpumem::snapshots {
namespace {

using capture::SnapshotRecord;

std::string first_bytes(const Path& path) {
  Vec<char> bytes;
  read_file(path.c_str(), bytes, 8);
  return std::string(view(bytes));
}

bool begins_as_pickle(const Path& path) {
  return first_bytes(path).starts_with(static_cast<char>(Opcode::protocol));
}

void refuse_if_compressed(const Path& path) {
  constexpr std::pair<std::string_view, const char*> kCommands[] = {{"\xfd"
                                                                     "7zXZ",
                                                                     "xz -dk"},
                                                                    {"\x1f\x8b", "gzip -dk"},
                                                                    {"\x28\xb5\x2f\xfd", "zstd -d"},
                                                                    {"BZh", "bzip2 -dk"},
                                                                    {"PK\3\4", "unzip"}};
  const std::string start = first_bytes(path);
  for (const auto& [mark, command] : kCommands) {
    if (start.starts_with(mark)) {
      throw Error("{} is compressed; if it holds a snapshot or a report, unpack it first with `{}`",
                  path.string(), command);
    }
  }
}

// A trace that cannot be believed still leaves the last moment.
History believed_history(format::Account number, Device& device, const Rounding& rounding,
                         std::vector<std::string>& problems) {
  try {
    return history_of(device, rounding);
  } catch (const Contradiction& contradiction) {
    if (device.trace.empty()) throw;
    problems.push_back(fmt::format(
        "the trace of GPU:{} does not lead to the snapshot's last moment, so only that moment is "
        "reported: {}. skip_actions can cause this, and so can a thread that allocates meanwhile",
        number, contradiction.what()));
  }
  device.trace = {};
  return history_of(device, rounding);
}

// A block from before the trace may have any slack that its place allows. So that every moment is
// counted alike, such a trace is counted as PyTorch's viewer does it, by what was requested.
report::SnapshotTrace describe(const History& history, const Rounding& rounding) {
  report::SnapshotTrace trace;
  trace.trace = history.changes.empty() ? "none" : history.start.empty() ? "whole" : "partial";
  const bool counts_blocks = history.knows_blocks && (trace.trace != "partial" || rounding.is_told);
  trace.sizes = counts_blocks ? "blocks" : "requested";
  if (!counts_blocks && history.knows_blocks) trace.peak_of_blocks = history.peak_of_blocks;
  for (const Change& change : history.start) {
    if (change.action != Action::alloc) trace.reserved_at_start += change.size;
    if (change.action == Action::alloc)
      trace.in_use_at_start += counts_blocks ? change.block_size : change.size;
  }
  return trace;
}

// Tells what has no stack for its age from what has none by the recording's settings.
void label_old_holders(History& history, StackTable& stacks) {
  const format::StackId label = stacks.add_label("(allocated before the trace)");
  std::set<std::pair<bool, uint64_t>> labelled;
  const auto key = [](const Change& change) {
    return std::pair(change.action <= Action::free_requested, change.address);
  };
  for (Change& change : history.start) {
    if (change.stack != format::StackId::none) continue;
    change.stack = label;
    labelled.insert(key(change));
  }
  // The first change at such an address is its end.
  for (Change& change : history.changes) {
    if (change.action != Action::oom && labelled.erase(key(change)) > 0) change.stack = label;
  }
}

capture::Summary process_of(const Path& path, std::vector<std::string>& problems) {
  Snapshot snapshot = read_snapshot(path);
  capture::Summary summary;
  summary.host = path.string();
  summary.command = {path.string()};
  const auto record = std::make_shared<SnapshotRecord>();
  for (const std::string& note : snapshot.notes) {
    (note.starts_with("UNRELIABLE") ? problems : record->notes)
        .push_back("gpumem exported the snapshot, and said: " + note);
  }
  std::map<format::Account, History> histories;
  for (auto& [number, device] : snapshot.devices) {
    History& history = histories[number] =
        believed_history(number, device, snapshot.rounding, problems);
    device = {};
    if (!history.changes.empty()) label_old_holders(history, snapshot.stacks);
    if (history.lacks_requests) {
      record->notes.push_back(fmt::format(
          "the trace of GPU:{} lacks free_requested, so a block that another stream used counts "
          "until that stream was done with it",
          number));
    }
    record->devices[number] = describe(history, snapshot.rounding);
    summary.devices[number] = {};
    summary.pools[number] = {{format::Pool::pytorch}};
  }
  if (histories.empty())
    throw Error("{} is an empty snapshot: it has no segment and no trace", path.string());
  write_log(histories, snapshot, *record, summary);
  snapshot.stacks.move_into(summary);
  summary.snapshot = record;
  return summary;
}

}  // namespace

bool is_snapshot_file(const Path& path) {
  // A look at a pipe would use up its start.
  if (std::error_code ignored; !is_regular_file(path, ignored)) return false;
  refuse_if_compressed(path);
  return begins_as_pickle(path) || path.extension() == ".pickle" || path.extension() == ".pkl";
}

capture::Capture open_snapshots(const std::vector<Path>& paths) {
  capture::Capture capture;
  for (const Path& path : std::set<Path>(paths.begin(), paths.end())) {
    if (access(path.c_str(), R_OK) == 0 && !begins_as_pickle(path)) {
      throw Error("{} is no PyTorch snapshot: it {}", path.string(),
                  first_bytes(path).empty() ? "is empty" : "does not begin as their pickles do");
    }
    std::vector<std::string> problems;
    try {
      capture.processes.push_back(process_of(path, problems));
    } catch (const Contradiction& contradiction) {
      throw Error("{} is damaged: {}", path.string(), contradiction.what());
    }
    for (const std::string& problem : problems)
      capture.problems.push_back(paths.size() > 1 ? path.string() + ": " + problem : problem);
  }
  return capture;
}

}  // namespace gpumem::snapshots

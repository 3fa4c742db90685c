#include "analyzer/replay/run.h"

#include "analyzer/replay/pool_layout.h"

namespace gpumem::replay {
namespace {

using capture::Capture;
using capture::Summary;

bool was_stopped(const Capture& capture, const Summary& process) {
  return std::ranges::any_of(capture.runs, [&](const capture::RunRecord& run) {
    return run.host == process.host && run.stopped_pids &&
           std::ranges::count(*run.stopped_pids, process.pid) > 0;
  });
}

std::vector<Ending> find_endings(const Capture& capture) {
  std::map<std::pair<std::string, uint64_t>, uint64_t> last_start;
  for (const Summary& process : capture.processes) {
    uint64_t& start = last_start[{process.host, process.pid}];
    start = std::max(start, process.start_time);
  }
  const auto ending = [&](const Summary& process) {
    if (process.snapshot) return Ending::stopped;
    if (process.running) return Ending::running;
    if (process.start_time < last_start[{process.host, process.pid}]) {
      return process.end_time ? Ending::exited : Ending::replaced_by_exec;
    }
    if (was_stopped(capture, process)) return Ending::stopped;
    return process.end_time ? Ending::exited : Ending::killed;
  };
  std::vector<Ending> endings(capture.processes.size());
  std::ranges::transform(capture.processes, endings.begin(), ending);
  return endings;
}

std::vector<Parts> parts_by_index(const Capture& capture, const DeviceMap& map) {
  std::vector<Parts> parts(map.size());
  for (size_t process = 0; process < capture.processes.size(); ++process) {
    for (format::Account account = 0; account < format::kAccounts; ++account) {
      if (const size_t index = map.index(process, account); index < parts.size())
        parts[index].push_back({process, account});
    }
  }
  return parts;
}

}  // namespace

Run::Run(const Capture& given, uint64_t warmup_steps)
    : capture(given),
      endings(find_endings(capture)),
      map(capture.processes),
      sites(capture),
      replay(capture, {.times = false, .addresses = has_pool(capture)}),
      peaks(capture, map),
      latest_peaks(capture, map),
      holders(capture, map, sites),
      failures(capture, map, sites, holders),
      growth(capture, sites),
      warmup(capture, map, sites, growth),
      pools(capture, map, sites, growth),
      parts_(parts_by_index(capture, map)) {
  for (size_t index = 0; index < endings.size(); ++index) {
    replay.want_addresses_until(index, growth.of(index).last_move);
    if (endings[index] == Ending::killed) latest_peaks.outlive(index);
    if (endings[index] != Ending::running && endings[index] != Ending::stopped) continue;
    replay.leave_open(index);
    last_.push_back(index);
  }
  if (endings.size() > 1 && std::ranges::count(endings, Ending::killed) > 0) {
    replay.run(peaks, latest_peaks, holders, failures, growth, warmup, pools);
  } else {
    replay.run(peaks, holders, failures, growth, warmup, pools);
  }
  warmup.finish(replay, warmup_steps);
  pools.finish(replay);

  if (!last_.empty() || endings.empty()) return;
  last_ = {0};
  for (size_t index = 0; index < endings.size(); ++index) {
    if (replay.time(index) >= replay.time(last_[0])) last_[0] = index;
  }
}

const std::optional<report::Fragmentation>& Run::fragmentation(Part part) const {
  const auto [entry, is_new] = layouts_.try_emplace({part.process, part.account});
  if (is_new) {
    const uint64_t events = pools.fullest(part.process, part.account).events;
    PoolLayout layout(capture, sites, part.process, {.times = false});
    if (!is_thinned(part.process) && replay.log(part.process).problems().empty())
      layout.approach(events, growth.of(part.process).segments);
    entry->second = layout.at(events, part.account);
  }
  return entry->second;
}

report::Level Run::level(size_t index) const {
  report::Level level;
  auto [low, high] = peaks.peak(index);
  uint64_t sum = 0;
  // Such a pool's peak is known, but not quite when it came.
  if (has_pool_totals(parts(index))) low = 0;
  for (const Part part : parts(index)) {
    low = std::max(low, counters(part).peak);
    sum += counters(part).peak;
    if (is_last(part.process)) level.current += counters(part).current;
  }
  if (has_pool_totals(parts(index))) high = sum;
  level.peak = std::max(low, high);
  if (low < high) level.peak_bounds = {low, high};
  return level;
}

}  // namespace gpumem::replay

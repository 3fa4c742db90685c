// Plays all processes' histories in one order of time, to analyses that each take what they need:
//
//   on_coarse(process, CoarseLevel)   on_opening(process, Totals)
//   on_event(process, NumberedEvent)  on_end(process)
//
// `process` is an index into the capture's processes. In place of on_event(), an analysis may have
// listener(process), which finds what it keeps of the process once, and gives a function of events.
#pragma once

#include <map>
#include <queue>
#include <vector>

#include "analyzer/base/progress.h"
#include "analyzer/capture/capture.h"
#include "analyzer/capture/process_log.h"

namespace gpumem::capture {

template <class Analysis>
concept Listens = requires(Analysis analysis) { analysis.listener(0); };

class Replay {
 public:
  explicit Replay(const Capture& capture, Wanted wanted = {})
      : left_open_(capture.processes.size()) {
    wanted.times |= capture.processes.size() > 1;
    // One offset a host, so that its processes keep their exact order.
    std::map<std::string, uint64_t> host_offsets;
    logs_.reserve(capture.processes.size());
    for (const Summary& process : capture.processes) {
      const uint64_t offset = process.start_unix_time - process.start_time;
      offsets_.push_back(host_offsets.try_emplace(process.host, offset).first->second);
      const uint64_t start = process.start_time + offsets_.back();
      start_time_ = logs_.empty() ? start : std::min(start_time_, start);
      segments_ += logs_.emplace_back(process, wanted).segments();
    }
  }

  // Gives the process no end, so that its bytes stay to the end of the run.
  void leave_open(size_t process) { left_open_[process] = true; }

  void want_addresses_until(size_t process, uint64_t event) {
    logs_[process].want_addresses_until(event);
  }

  // The same capture from its start, with the same processes left open.
  Replay again(const Capture& capture, Wanted wanted = {}) const {
    Replay fresh(capture, wanted);
    fresh.left_open_ = left_open_;
    return fresh;
  }

  template <class... Analyses>
  void run(Analyses&... analyses) {
    Progress progress("reading the events");
    using Turn = std::pair<uint64_t, size_t>;
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
    for (size_t process = 0; process < logs_.size(); ++process)
      turns.emplace(time(process), process);
    while (!turns.empty()) {
      const size_t process = turns.top().second;
      turns.pop();
      const uint64_t until = turns.empty() ? UINT64_MAX : turns.top().first;
      bool ended = false;
      do {
        play_events(process, until, analyses...);
        if (time(process) <= until) ended = play(process, progress, analyses...);
      } while (!ended && time(process) <= until);
      if (!ended) turns.emplace(time(process), process);
    }
  }

  const ProcessLog& log(size_t process) const { return logs_[process]; }

  // Of the process's next step, in Unix nanoseconds; after run(), of its end.
  uint64_t time(size_t process) const { return unix_time(process, logs_[process].time()); }
  // When the first process began to record; 0 if there is none.
  uint64_t start_time() const { return start_time_; }
  uint64_t unix_time(size_t process, uint64_t time) const { return time + offsets_[process]; }

 private:
  // One that has only on_event() may ask for the time meanwhile, so the log keeps up with it.
  template <class... Analyses>
  [[gnu::flatten, gnu::noinline]] void play_events(size_t process, uint64_t until,
                                                   Analyses&... analyses) {
    ProcessLog& log = logs_[process];
    const auto is_due = [&, offset = offsets_[process]](const NumberedEvent& event) {
      return event.time + offset <= until;
    };
    if constexpr ((Listens<Analyses> && ...)) {
      play_batches(log, is_due, analyses.listener(process)...);
    } else {
      for (; log.step() == ProcessLog::Step::event && is_due(log.event()); log.advance())
        (listener_of(analyses, process)(log.event()), ...);
    }
  }

  static void play_batches(ProcessLog& log, auto is_due, auto... listeners) {
    while (log.step() == ProcessLog::Step::event && is_due(log.event())) {
      std::span events = log.events();
      if (!is_due(events.back()))
        events = {events.begin(), std::ranges::find_if_not(events, is_due)};
      for (const NumberedEvent& each : events)
        by_type(each, [&](const NumberedEvent& event) { (listeners(event), ...); });
      log.advance(events.size());
    }
  }

  template <class Analysis>
  static auto listener_of(Analysis& analysis, size_t process) {
    if constexpr (Listens<Analysis>) {
      return analysis.listener(process);
    } else {
      return [&, process](const NumberedEvent& event) { analysis.on_event(process, event); };
    }
  }

  // Any other step. Whether it was the last.
  template <class... Analyses>
  bool play(size_t process, Progress& progress, Analyses&... analyses) {
    ProcessLog& log = logs_[process];
    switch (log.step()) {
      case ProcessLog::Step::event: return false;
      case ProcessLog::Step::opening:
        (analyses.on_opening(process, log.opening()), ...);
        progress.show(segments_begun_++, segments_);
        break;
      case ProcessLog::Step::coarse: (analyses.on_coarse(process, log.coarse()), ...); break;
      case ProcessLog::Step::end:
        if (!left_open_[process]) (analyses.on_end(process), ...);
        return true;
    }
    log.advance();
    return false;
  }

  std::vector<bool> left_open_;
  std::vector<ProcessLog> logs_;
  std::vector<uint64_t> offsets_;
  uint64_t start_time_ = 0;
  uint64_t segments_ = 0;
  uint64_t segments_begun_ = 0;
};

}  // namespace gpumem::capture

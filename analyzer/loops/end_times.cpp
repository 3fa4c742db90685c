#include "analyzer/loops/end_times.h"

namespace gpumem::loops {

void add_times(const capture::Summary& process, ProcessLoops& found) {
  std::multimap<uint64_t, uint64_t*> wanted;  // by the event's number
  for (Loop& loop : found.loops) {
    // An unmarked step ends just before the call that begins the next.
    const uint64_t further = loop.kind == Loop::Kind::unmarked ? 1 : 0;
    wanted.emplace(loop.ends[0].events + further, &loop.first_end_time);
    wanted.emplace(loop.ends.back().events + further, &loop.last_end_time);
  }
  std::optional<capture::ProcessLog> log;
  for (const auto& [number, time] : wanted) {
    const auto after = found.segments.lower_bound(number);
    if (after == found.segments.begin()) continue;
    const uint64_t segment = std::prev(after)->second;
    if (!log || log->segment() != segment)
      log.emplace(process, capture::Wanted{.addresses = false}, segment);
    while (log->step() != capture::ProcessLog::Step::end &&
           (log->events().empty() || log->events().back().number < number))
      log->advance_batch();
    const auto event = std::ranges::find(log->events(), number, &capture::NumberedEvent::number);
    if (event != log->events().end()) *time = event->time;
  }
}

}  // namespace gpumem::loops

// Matches the end of a scope's call with its beginning, in one process.
#pragma once

#include <map>
#include <optional>

#include "analyzer/capture/process_log.h"

namespace gpumem::history {

template <class Call>
class OpenCalls {
 public:
  void open(const capture::NumberedEvent& event, Call call) { calls_[event.number] = call; }

  // Nothing if it began before the log does.
  std::optional<Call> close(const capture::NumberedEvent& event) {
    const auto entry = calls_.extract(event.number - event.size);
    return entry ? std::optional(entry.mapped()) : std::nullopt;
  }

  // Those that never ended, by the numbers of their events.
  std::map<uint64_t, Call> take_all() { return std::exchange(calls_, {}); }

 private:
  std::map<uint64_t, Call> calls_;
};

}  // namespace gpumem::history

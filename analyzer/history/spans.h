// One process's calls of scopes, in rows by their depth. Past a bound, neighbours that together are
// too short to be seen become one span.
#pragma once

#include <array>
#include <vector>

#include "analyzer/history/open_calls.h"

namespace gpumem::history {

class Spans {
 public:
  struct Span {
    uint64_t start;
    uint64_t end;
    format::ScopeId scope;  // none if its calls are of several
    uint64_t calls;
    uint64_t number;  // of its first call among its scope's, from 1; 0 if that never ended
  };
  using Rows = std::array<std::vector<Span>, 4>;

  Spans(const capture::Summary& process, size_t most);

  void on_event(const capture::NumberedEvent& event, uint64_t time);
  // Where the log begins, which is as far back as an earlier call is shown.
  void begin_at(uint64_t time) { log_start_ = std::min(log_start_, time); }
  void end_at(uint64_t time);

  const Rows& rows() const { return rows_; }

 private:
  void add(const Span& span);
  void append(std::vector<Span>& row, const Span& span);

  std::vector<size_t> depths_;  // by scope
  OpenCalls<Span> open_;
  Rows rows_;
  size_t most_;
  size_t count_ = 0;
  uint64_t grain_ = 0;
  uint64_t log_start_ = UINT64_MAX;
};

}  // namespace gpumem::history

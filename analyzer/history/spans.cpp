#include "analyzer/history/spans.h"

namespace gpumem::history {

Spans::Spans(const capture::Summary& process, size_t most) : most_(std::max(most, rows_.size())) {
  for (const capture::ScopeRecord& scope : process.scopes)
    depths_.push_back(scope.parent == format::ScopeId::none ? 0
                                                            : depths_[index_of(scope.parent)] + 1);
}

void Spans::on_event(const capture::NumberedEvent& event, uint64_t time) {
  if (depths_[index_of(event.scope())] >= rows_.size()) return;
  if (event.type == format::EventType::scope_open)
    return open_.open(event, {time, time, event.scope(), 1, 0});
  const std::optional<Span> begun = open_.close(event);
  add({std::min(begun ? begun->start : log_start_, time), time, event.scope(), 1, event.address});
}

void Spans::end_at(uint64_t time) {
  for (auto [number, span] : open_.take_all()) {
    span.end = std::max(span.start, time);
    add(span);
  }
}

void Spans::add(const Span& span) {
  append(rows_[depths_[index_of(span.scope)]], span);
  while (count_ > most_ && grain_ < UINT64_MAX / 2) {
    grain_ = std::max(2 * grain_, span.end / most_ + 1);
    count_ = 0;
    for (std::vector<Span>& row : rows_) {
      for (const Span& finer : std::exchange(row, {})) append(row, finer);
    }
  }
}

void Spans::append(std::vector<Span>& row, const Span& span) {
  if (!row.empty()) {
    Span& last = row.back();
    const uint64_t start = std::min(last.start, span.start);
    const uint64_t end = std::max(last.end, span.end);
    if (end - start < grain_) {
      last = {start, end, last.scope == span.scope ? span.scope : format::ScopeId::none,
              last.calls + span.calls, last.number};
      return;
    }
  }
  row.push_back(span);
  ++count_;
}

}  // namespace gpumem::history

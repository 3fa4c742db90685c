// One process's history, in order of time: the coarse timeline where the log was dropped, then
// each segment's opening and events. This is the only code that decodes events.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/capture/summary.h"

namespace gpumem::capture {

// From `time` on, the account was somewhere within `range`.
struct CoarseLevel {
  uint64_t time;
  format::Account account;
  format::Timeline::Range range;
};

struct NumberedEvent : format::Event {
  uint64_t number;  // among all of its process's, dropped or not, from 1
};

class ProcessLog {
 public:
  enum class Step : uint8_t { coarse, opening, event, end };

  // The last segment is enough for the totals, since the checkpoint has all before it.
  enum class From : uint8_t { start, last_segment };

  // Stands on the first step.
  explicit ProcessLog(const Summary& summary, From from = From::start);

  Step step() const { return step_; }
  uint64_t time() const { return time_; }
  const CoarseLevel& coarse() const { return coarse_[next_coarse_ - 1]; }
  const format::Totals& opening() const { return opening_; }
  const NumberedEvent& event() const { return event_; }

  void advance() {
    if (step_ != Step::coarse && events_.remaining() > 0 && read_event()) return;
    advance_between_segments();
  }

  uint64_t segments() const { return summary_->last_segment + 1 - summary_->first_segment; }

  // These are final once the step is `end`.
  const format::Totals& totals() const { return totals_; }
  const std::vector<std::string>& problems() const { return problems_; }
  // How many of the first events were dropped to keep within the size limit.
  uint64_t dropped_events() const { return dropped_events_; }

 private:
  [[gnu::flatten]] bool read_event() {
    if (!cursor_.decode(events_, event_) || !totals_.can_apply(event_)) return stop_at_bad_event();
    // The checkpoint has the earlier ones already.
    if (event_.number++ == totals_.events()) [[unlikely]]
      add_to_totals();
    step_ = Step::event;
    time_ = event_.time;
    return true;
  }
  [[gnu::noinline]] void add_to_totals();
  [[gnu::noinline]] bool stop_at_bad_event();
  [[gnu::noinline]] void advance_between_segments();
  bool load_next_segment();
  std::optional<format::Bytes> read_segment(uint64_t number);
  bool load_segment(uint64_t number);
  void list_coarse_levels(uint64_t until);
  void note_problem(const std::string& problem);

  const Summary* summary_;
  Step step_ = Step::coarse;
  uint64_t time_ = 0;
  NumberedEvent event_{};
  format::Decoder events_;
  format::EventCursor cursor_;

  format::Totals totals_;
  format::Totals opening_;
  SegmentBytes segment_;
  uint64_t next_segment_;
  bool opening_waits_ = false;
  std::vector<CoarseLevel> coarse_;
  size_t next_coarse_ = 0;
  uint64_t dropped_events_ = 0;
  std::vector<std::string> problems_;
};

}  // namespace gpumem::capture

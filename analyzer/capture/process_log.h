// One process's history, in order of time: the coarse timeline where the log was dropped, then
// each segment's opening and events. Those are decoded a batch at a time.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/capture/packed_events.h"
#include "analyzer/capture/summary.h"

namespace gpumem::capture {

// From `time` on, the account was somewhere within `range`.
struct CoarseLevel {
  uint64_t time;
  format::Account account;
  format::Timeline::Range range;
};

// The numbers of a log's segments, by how many events came before each.
using SegmentStarts = std::map<uint64_t, uint64_t>;

class ProcessLog {
 public:
  enum class Step : uint8_t { coarse, opening, event, end };

  // Stands on the first step. It may start at a later segment: the last is enough for the totals,
  // since the checkpoint has all before it.
  explicit ProcessLog(const Summary& summary, Wanted wanted = {}, uint64_t from_segment = 0);

  Step step() const { return step_; }
  uint64_t time() const { return step_ == Step::event ? next_->time : time_; }
  const CoarseLevel& coarse() const { return coarse_[next_coarse_ - 1]; }
  const format::Totals& opening() const { return opening_; }
  const NumberedEvent& event() const { return *next_; }
  // That event and some that follow it; none at any other step.
  std::span<const NumberedEvent> events() const { return {next_, end_}; }

  // Past that many of events(), or past any other step.
  void advance(size_t steps = 1) {
    next_ += steps;
    if (next_ >= end_) advance_batch();
  }
  // Past all of events(), or past any other step.
  [[gnu::noinline]] void advance_batch();

  // Of the segments yet to be opened, those that begin after that event give no addresses.
  void want_addresses_until(uint64_t event) { addresses_until_ = event; }

  // At an opening: passes over the segment, if its forms show that all its events pass the test.
  // The totals may then be wrong.
  bool skip_segment_if_all(auto test) {
    if (source_ != Source::packed || !are_all_known_ || !packed_.all_of(test)) return false;
    number_ += packed_.size();
    source_ = Source::none;
    advance_batch();
    return true;
  }

  // The number of the one that was opened last.
  uint64_t segment() const { return next_segment_ - 1; }
  uint64_t segments() const { return summary_->last_segment + 1 - summary_->first_segment; }

  // These are final once the step is `end`.
  const format::Totals& totals() const { return totals_; }
  const std::vector<std::string>& problems() const { return problems_; }
  // How many of the first events were dropped to keep within the size limit.
  uint64_t dropped_events() const { return dropped_events_; }

 private:
  static constexpr size_t kBatch = 128;

  bool read_batch();
  void start_packed_events();
  size_t read_plain_events();
  void stop_at_bad_event();
  void advance_between_segments();
  bool load_next_segment();
  std::optional<format::Bytes> read_segment(uint64_t number);
  bool load_segment(uint64_t number);
  void list_coarse_levels(uint64_t until);
  void note_problem(const std::string& problem);

  const Summary* summary_;
  Wanted wanted_;
  uint64_t addresses_until_ = UINT64_MAX;
  Step step_ = Step::coarse;
  uint64_t time_ = 0;
  std::vector<NumberedEvent> batch_ = std::vector<NumberedEvent>(kBatch);
  const NumberedEvent* next_ = batch_.data();
  const NumberedEvent* end_ = next_;
  uint64_t number_ = 0;  // of the last event that was decoded

  // The events that are left in the segment, in one of these two.
  enum class Source : uint8_t { none, plain, packed, damage };
  Source source_ = Source::none;
  format::Decoder plain_;
  PackedEvents packed_;
  bool are_all_known_ = false;  // the sites and scopes of those events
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

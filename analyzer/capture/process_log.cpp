#include "analyzer/capture/process_log.h"

#include <algorithm>

#include "analyzer/base/error.h"
#include "gpumem/format/folder.h"

namespace gpumem::capture {
namespace {

// A damaged header could otherwise have us look for segments for ever.
constexpr int kMostMissingSegments = 4096;

}  // namespace

ProcessLog::ProcessLog(const Summary& summary, Wanted wanted, uint64_t from_segment)
    : summary_(&summary),
      wanted_(wanted),
      next_segment_(std::max(summary.first_segment, from_segment)) {
  if (auto totals = summary.decode_totals(summary.checkpoint)) totals_ = std::move(*totals);
  opening_waits_ = load_next_segment();
  const uint64_t before_log = opening_waits_ ? opening_.events() : totals_.events();
  if (summary.first_segment > 1) dropped_events_ = before_log;
  // Scopes may come before the log begins, and change no level.
  const format::Totals& before = opening_waits_ ? opening_ : totals_;
  if (before.sum(&format::Counters::allocations) > 0)
    list_coarse_levels(opening_waits_ ? opening_.time() : UINT64_MAX);
  advance_between_segments();
}

void ProcessLog::list_coarse_levels(uint64_t until) {
  const format::Timeline& timeline = totals_.timeline();
  for (format::Account account = 0; account < format::kAccounts; ++account) {
    const auto& ranges = timeline.ranges(account);
    const uint64_t last = totals_.counters(account).current;
    for (size_t index = 0; !ranges.empty() && index <= ranges.size(); ++index) {
      const uint64_t time = timeline.start_of(index);
      if (time > std::min(until, totals_.time())) break;
      coarse_.push_back(
          {time, account,
           index < ranges.size() ? ranges[index] : format::Timeline::Range{last, last}});
    }
  }
  std::ranges::stable_sort(coarse_, {}, &CoarseLevel::time);
}

void ProcessLog::advance_between_segments() {
  if (next_coarse_ < coarse_.size()) {
    time_ = coarse_[next_coarse_++].time;
  } else if (std::exchange(opening_waits_, false) || load_next_segment()) {
    step_ = Step::opening;
    time_ = opening_.time();
  } else {
    if (number_ < totals_.events() && summary_->first_segment <= summary_->last_segment &&
        !summary_->running) {
      note_problem("its event log ends early");
    }
    if (!totals_.cut_open_scopes()) throw std::bad_alloc();
    step_ = Step::end;
    time_ = std::max(totals_.time(), summary_->end_time.value_or(summary_->last_seen));
  }
}

void ProcessLog::advance_batch() {
  next_ = end_ = batch_.data();
  if (step_ == Step::coarse || !read_batch()) advance_between_segments();
}

bool ProcessLog::read_batch() {
  size_t count = 0;
  if (source_ == Source::packed) {
    count = packed_.read(batch_);
    if (count == 0 && !packed_.was_whole()) source_ = Source::damage;
  } else if (source_ == Source::plain) {
    count = read_plain_events();
  }
  for (size_t index = 0; !are_all_known_ && index < count; ++index) {
    if (totals_.can_apply(batch_[index])) continue;
    count = index;
    source_ = Source::damage;
  }
  if (count == 0) {
    if (std::exchange(source_, Source::none) == Source::damage) stop_at_bad_event();
    return false;
  }

  const uint64_t before = std::exchange(number_, number_ + count);
  // The checkpoint has the earlier ones already.
  for (uint64_t index = totals_.events() - before; index < count; ++index) {
    if (!totals_.apply(batch_[index])) throw std::bad_alloc();
  }
  step_ = Step::event;
  end_ = next_ + count;
  return true;
}

[[gnu::flatten]] size_t ProcessLog::read_plain_events() {
  // Copies, which the compiler can keep in registers.
  format::Decoder in = plain_;
  format::EventCursor cursor = cursor_;
  size_t count = 0;
  for (; count < kBatch && in.remaining() > 0; ++count) {
    NumberedEvent& event = batch_[count];
    event.number = number_ + count + 1;
    if (cursor.decode(in, event)) continue;
    source_ = Source::damage;
    break;
  }
  plain_ = in;
  cursor_ = cursor;
  return count;
}

void ProcessLog::stop_at_bad_event() {
  // A live process has gone on since its summary was read, to sites that we do not know.
  if (summary_->running) {
    next_segment_ = UINT64_MAX;
  } else {
    note_problem("its event log is damaged");
  }
}

bool ProcessLog::load_next_segment() {
  for (int missing = 0; next_segment_ <= summary_->last_segment && missing < kMostMissingSegments;
       ++missing) {
    if (load_segment(next_segment_++)) return true;
  }
  return false;
}

// Nothing if it cannot be read, and no bytes if it is damaged.
std::optional<format::Bytes> ProcessLog::read_segment(uint64_t number) {
  if (summary_->snapshot) return summary_->snapshot->log.bytes();
  using State = SegmentBytes::State;
  const std::string path = format::segment_path(summary_->stem.c_str(), number).c_str();
  const auto& held = summary_->held_segments;
  const State state = held ? held->read(number, path, segment_) : segment_.read(path);
  if (state == State::unreadable) {
    note_problem(fmt::format("part of its event log cannot be read: {}", errno_text()));
    return std::nullopt;
  }
  if (state == State::cut) note_problem("its event log is cut short");
  return state == State::damaged ? format::Bytes() : segment_.bytes();
}

bool ProcessLog::load_segment(uint64_t number) {
  const std::optional<format::Bytes> bytes = read_segment(number);
  if (!bytes) return false;
  const bool has_forms = segment_.has_forms();
  format::Decoder in(*bytes);
  const std::optional<format::Bytes> levels = has_forms ? packed_.open(*bytes) : in.block();
  auto opening = levels && in.ok() ? summary_->decode_totals(*levels) : std::nullopt;
  if (!levels || !opening) {
    note_problem("its event log is damaged");
    return false;
  }

  if (opening->events() > totals_.events()) {
    // Events are missing since the checkpoint, so the totals start again from here.
    note_problem("its event log has a gap");
    if (auto totals = summary_->decode_totals(*levels)) totals_ = std::move(*totals);
  }
  opening_ = std::move(*opening);
  number_ = opening_.events();
  cursor_ = {opening_.time(), 0};
  source_ = has_forms ? Source::packed : Source::plain;
  plain_ = in;
  are_all_known_ = false;
  if (has_forms) start_packed_events();
  return true;
}

void ProcessLog::start_packed_events() {
  are_all_known_ = packed_.all_of([&](const auto& form) { return totals_.can_apply(form); });
  const bool adds_to_totals = totals_.events() - number_ < packed_.size();
  if (number_ >= addresses_until_) wanted_.addresses = false;
  packed_.start(adds_to_totals ? Wanted() : wanted_, opening_.time(), number_);
}

// The first is the cause, and the rest follow from it.
void ProcessLog::note_problem(const std::string& problem) {
  if (problems_.empty()) problems_.push_back(problem);
}

}  // namespace gpumem::capture

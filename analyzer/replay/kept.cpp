#include "analyzer/replay/kept.h"

#include "analyzer/base/progress.h"
#include "analyzer/capture/process_log.h"
#include "analyzer/replay/rebirths.h"
#include "analyzer/replay/run.h"

namespace gpumem::replay {
namespace {

using capture::ProcessLog;
using format::KeptStretch;

// So that a stretch's blocks fit in one trace, with those that were live before it.
constexpr uint64_t kEventsOnEachSide = kMostBlocks * 2 / 5;
// A piece of the log has at least so many events for each block that is saved at its start.
constexpr uint64_t kEventsForEachSaved = 64;

// The only segment of an Excerpt.
class ExcerptLog {
 public:
  // False if the first events cannot be given numbers up to `events`.
  bool begin(std::vector<format::Event> first, uint64_t events, uint64_t time) {
    // A reader knows that it has come to a moment by the event before it.
    if (first.empty() && events > 0) first.push_back({format::EventType::thread, {}, 0, 0, 0});
    if (first.size() > events) return false;
    record_->log.block(format::Encoder().number(events - first.size()).number(time));
    cursor_ = {time, 0};
    for (const format::Event& event : first) add_now(event);
    return true;
  }
  void add(const format::Event& event) {
    cursor_.encode(event, [&](uint8_t byte) { bytes_.push_back(byte); });
  }
  void add_now(format::Event event) {
    event.time = cursor_.time;
    add(event);
  }

  // It is held in memory as a snapshot's is.
  void give_to(capture::Summary& process) {
    if (!record_->log.raw(bytes_).ok()) throw std::bad_alloc();
    process.first_segment = process.last_segment = 1;
    process.held_segments.reset();
    process.snapshot = std::move(record_);
  }

 private:
  std::shared_ptr<capture::SnapshotRecord> record_ = std::make_shared<capture::SnapshotRecord>();
  std::vector<uint8_t> bytes_;
  format::EventCursor cursor_;
};

// Calls on_opening(totals) and on_event(event) for the segments from `first` on, which have the
// events after `from`, for as long as on_event() gives true. False if any event is missing.
bool play_segments(capture::Summary& process, const KeptStretch& first, uint64_t last_segment,
                   auto on_opening, auto on_event) {
  process.first_segment = first.first_segment;
  process.last_segment = last_segment;
  uint64_t events = first.from;
  for (ProcessLog log(process); log.step() != ProcessLog::Step::end; log.advance()) {
    if (log.step() == ProcessLog::Step::event) {
      events = log.event().number;
      if (!on_event(log.event())) break;
    } else if (log.step() == ProcessLog::Step::opening) {
      // Scopes may come before the log begins.
      const bool is_start = events == 0 && log.opening().sum(&format::Counters::allocations) == 0;
      if (log.opening().events() != events && !is_start) return false;
      events = log.opening().events();
      on_opening(log.opening());
    }
  }
  return true;
}

}  // namespace

const Kept* Run::kept(size_t process) const {
  if (!is_thinned(process)) return nullptr;
  std::shared_ptr<const Kept>& own = kept_[process];
  if (!own) own = std::make_shared<Kept>(capture, process);
  // A damaged log may end before the totals do.
  return own->is_usable() && own->events() == totals(process).events() ? own.get() : nullptr;
}

Kept::Kept(const capture::Capture& capture, size_t process)
    : summary_(capture.processes[process]), process_(process) {
  const capture::Digest* digest = summary_.digest.get();
  if (digest == nullptr || digest->state != format::DigestState::kept ||
      !devices_.decode(digest->devices, summary_.sites))
    return;
  pieces_ = digest->spared;
  std::ranges::sort(pieces_, {}, &KeptStretch::from);
  late_events_ = digest->late_events;
  if (!read_rest(*digest)) return;
  devices_.settle(0, summary_.sites);
  devices_.each_outside_holder(summary_.sites, [&](format::SiteId site, format::Holding held) {
    outside_holders_.emplace_back(site, held);
  });
  is_usable_ = devices_.is_sound();
}

// Divides it into pieces, so that no stretch has to be read from its start.
bool Kept::read_rest(const capture::Digest& digest) {
  format::BlockDigest blocks;
  if (!blocks.decode(digest.rest.blocks)) return false;
  capture::Summary process = summary_;
  KeptStretch piece = digest.rest;
  piece.until = piece.from;
  piece.last_segment = piece.first_segment - 1;
  Progress progress("following the blocks");
  const auto on_opening = [&](const format::Totals& /*opening*/) {
    const uint64_t saved = blocks.blocks[0].size() + blocks.blocks[1].size() +
                           blocks.returns.size() + blocks.calls.size() + blocks.shapes.size();
    if (piece.until - piece.from > kEventsForEachSaved * saved) {
      pieces_.push_back(piece);
      if (!encoded_.emplace_back(blocks.encode()).ok()) throw std::bad_alloc();
      piece = {piece.last_segment + 1, piece.last_segment, piece.until, piece.until,
               encoded_.back().bytes()};
    }
    progress.show(++piece.last_segment - digest.rest.first_segment,
                  summary_.last_segment + 1 - digest.rest.first_segment);
  };
  const format::SiteRecords sites = summary_.sites;
  const auto on_event = [&](const capture::NumberedEvent& event) {
    piece.until = event.number;
    devices_.apply(event, event.number, sites);
    if (const uint64_t since = blocks.apply(event, event.number, sites); since <= piece.from) {
      late_events_.push_back(
          {event.number, since, event.type, event.site, event.size, event.address});
    }
    return true;
  };
  const bool is_whole =
      play_segments(process, digest.rest, summary_.last_segment, on_opening, on_event);
  pieces_.push_back(piece);
  return is_whole && blocks.is_sound;
}

uint64_t Kept::peak_event(format::Account device) const {
  const format::DeviceDigest::Device& own = devices_.device(device);
  return own.in_use.peak > 0 ? own.in_use.peak_time : own.taken.peak_time;
}

// Of all the pieces that join up with one that has the moment.
std::optional<Kept::Bounds> Kept::reach_of(uint64_t events) const {
  std::optional<Bounds> reach;
  for (const KeptStretch& piece : pieces_) {
    if (reach && piece.from <= reach->second) {
      reach->second = std::max(reach->second, piece.until);
    } else if (piece.from <= events) {
      reach = {piece.from, piece.until};
    }
  }
  return reach && events <= reach->second ? reach : std::nullopt;
}

std::optional<Kept::Bounds> Kept::bounds_around(uint64_t events) const {
  const std::optional<Bounds> reach = reach_of(events);
  if (!reach) return std::nullopt;
  return Bounds(events - std::min(events - reach->first, kEventsOnEachSide),
                events + std::min(reach->second - events, kEventsOnEachSide));
}

std::optional<Excerpt> Kept::cut(Bounds bounds, bool with_types) const {
  const auto [from, until] = bounds;
  const std::optional<Bounds> reach = reach_of(from);
  if (!reach || from > until || until > reach->second) return std::nullopt;
  const KeptStretch& first =
      *std::prev(std::ranges::upper_bound(pieces_, from, {}, &KeptStretch::from));
  // The late events go on from the end of any piece.
  const KeptStretch& last =
      *std::ranges::min_element(pieces_, {}, [&, &until = until](const auto& one) {
        return one.until >= until && one.last_segment >= first.first_segment ? one.until
                                                                             : UINT64_MAX;
      });
  format::BlockDigest blocks;
  if (!blocks.decode(first.blocks)) return std::nullopt;

  Excerpt excerpt;
  excerpt.capture.processes.resize(process_);
  capture::Summary& process = excerpt.capture.processes.emplace_back(summary_);
  ExcerptLog log;
  uint64_t number = first.from;
  uint64_t time = 0;
  std::optional<bool> has_begun;
  const auto begin = [&] {
    excerpt.from = number;
    blocks.shapes.for_each([&](uint64_t, auto shape) { excerpt.earlier_shapes.push_back(shape); });
    has_begun = log.begin(rebirths(blocks, summary_), number, time);
  };
  const auto on_opening = [&](const format::Totals& opening) {
    if (time != 0) return;
    std::tie(number, time) = std::pair(opening.events(), opening.time());
    for (format::Account device = 0; device < format::kMaxDevices; ++device)
      excerpt.handed_out[device] = opening.counters(format::in_use_of(device)).allocations;
  };
  const format::SiteRecords sites = summary_.sites;
  const auto on_event = [&, &from = from, &until = until](const capture::NumberedEvent& event) {
    if (event.number > from && !has_begun) begin();
    if (event.number > until && !with_types) return false;
    std::tie(number, time) = std::pair(event.number, event.time);
    const uint64_t since = blocks.apply(event, event.number, sites);
    if (has_begun && (event.number <= until || since <= until)) log.add(event);
    if (event.type == format::EventType::allocation && event.number <= until) {
      const format::Account account = sites[index_of(event.site)].account;
      if (format::is_in_use(account)) ++excerpt.handed_out[format::device_of(account)];
    }
    return true;
  };
  if (!play_segments(process, first, last.last_segment, on_opening, on_event) ||
      number < (with_types ? last.until : until))
    return std::nullopt;
  if (!has_begun) begin();
  if (has_begun != true || !blocks.is_sound) return std::nullopt;
  for (const format::LateEvent& late : late_events_) {
    if (with_types && late.number > number && late.since <= until)
      log.add_now({late.type, late.site, 0, late.size, late.address});
  }
  log.give_to(process);
  excerpt.until = until;
  excerpt.is_first = from == 0;
  excerpt.is_last = until == events();
  return excerpt;
}

}  // namespace gpumem::replay

#include "analyzer/cell/cut.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/cell/live_blocks.h"
#include "gpumem/format/folder.h"

namespace gpumem::cell {
namespace {

using capture::ProcessLog;
using capture::Summary;

constexpr size_t kSegmentSize = size_t{8} << 20;

// Writes a log as the shim would have, for a summary that has no events yet.
class LogWriter {
 public:
  explicit LogWriter(Summary& process)
      : process_(process), totals_(process.decode_totals({}).value_or(format::Totals())) {}

  const format::Totals& totals() const { return totals_; }

  // As if it had been dropped.
  void count(const format::Event& event) {
    if (!totals_.apply(event)) throw std::bad_alloc();
  }

  void write(const format::Event& event) {
    if (body_.size() >= kSegmentSize) end_segment();
    if (body_.empty()) begin_segment();
    cursor_.encode(event, [&](uint8_t byte) { body_.push_back(byte); });
    count(event);
  }

  void finish() {
    if (body_.empty()) begin_segment();
    end_segment();
    const format::Encoder checkpoint = totals_.encode(format::Totals::Depth::history);
    process_.checkpoint.assign(checkpoint.bytes().begin(), checkpoint.bytes().end());
  }

 private:
  void begin_segment() {
    format::Encoder opening;
    opening.block(totals_.encode(format::Totals::Depth::levels));
    body_.assign(opening.bytes().begin(), opening.bytes().end());
    cursor_ = {totals_.time(), 0};
  }

  void end_segment() {
    const format::SegmentHeader header{format::kSegmentSignature,
                                       uint64_t{format::checksum(body_)} << 32 | body_.size()};
    std::string file(reinterpret_cast<const char*>(&header), sizeof header);
    file.append(body_.begin(), body_.end());
    write_output(format::segment_path(process_.stem.c_str(), ++process_.last_segment).c_str(),
                 file);
    body_.clear();
  }

  Summary& process_;
  format::Totals totals_;
  format::EventCursor cursor_;
  std::vector<uint8_t> body_;
};

// How far a process has come, in what its pool's failures are dated by.
struct Position {
  uint64_t events = 0;
  uint64_t failures = 0;
};

class ProcessCut {
 public:
  ProcessCut(const Request& request, const Summary& whole)
      : request_(request), whole_(whole), log_(whole), blocks_(whole) {
    // Up to its first opening the log has only a coarse timeline.
    while (log_.step() == ProcessLog::Step::coarse) log_.advance();
    start_ = std::max(request.from, whole.start_time);
    ends_.lacks_start = log_.dropped_events() > 0 && log_.time() > start_;
    if (ends_.lacks_start) start_ = log_.time();
    read_until(start_, [](const format::Event&) {});
  }

  bool ended_before() const {
    return !whole_.running && log_.step() == ProcessLog::Step::end && log_.time() < request_.from;
  }

  Ends write(Summary& part) {
    const bool is_thinned = log_.dropped_events() > 0;
    part.start_unix_time += start_ - part.start_time;
    part.start_time = start_;
    part.first_segment = is_thinned ? 2 : 1;
    part.last_segment = part.first_segment - 1;
    part.held_segments.reset();
    part.digest.reset();
    if (part.running) part.last_seen = request_.to;

    LogWriter writer(part);
    for (format::Event event : blocks_.rebirths()) {
      event.time = start_;
      is_thinned ? writer.count(event) : writer.write(event);
    }
    for (const format::SiteTotals& site : writer.totals().sites())
      ends_.at_start.push_back(site.held.now().bytes);
    const uint64_t reborn = writer.totals().events();
    const Position first = position_;
    read_until(request_.to, [&](const format::Event& event) {
      writer.write(event);
      if (event.has_site()) note_pool_total(whole_.sites[index_of(event.site)]);
    });
    writer.finish();
    ends_.left = blocks_.born_after(first.events);
    keep_own_failures(part, first, reborn);

    // The rest of the log has the process's peaks and its damage.
    while (log_.step() != ProcessLog::Step::end) log_.advance();
    std::ranges::copy(log_.problems(), std::back_inserter(part.problems));
    part.pool_bounds.clear();
    for (const format::Account account : changed_totals_) {
      const auto bound = whole_.pool_bounds.find(format::device_of(account));
      part.pool_bounds[format::device_of(account)] =
          std::max(log_.totals().counters(account).peak,
                   bound != whole_.pool_bounds.end() ? bound->second : 0);
    }
    return std::move(ends_);
  }

 private:
  void read_until(uint64_t time, auto take) {
    for (; log_.step() != ProcessLog::Step::end && log_.time() <= time; log_.advance()) {
      if (log_.step() == ProcessLog::Step::opening) {
        blocks_.on_opening(log_.opening());
        position_ = {log_.opening().events(), log_.opening().sum(&format::Counters::failures)};
        continue;
      }
      const capture::NumberedEvent& event = log_.event();
      blocks_.on_event(event);
      position_.events = event.number;
      position_.failures += event.type == format::EventType::failure ? 1 : 0;
      take(event);
    }
  }

  // A pool that tells only its totals shows a peak between two readings only if it is a new one.
  void note_pool_total(const capture::SiteRecord& site) {
    if (site.kind == format::Kind::pool_total) changed_totals_.insert(site.account);
  }

  bool is_in_cell(format::StackId stack) const {
    return stack != format::StackId::none &&
           std::ranges::any_of(whole_.stacks[index_of(stack)].python, [&](const auto& call) {
             return whole_.python_frames[call.number].file == request_.name;
           });
  }

  // They have no time. One with no event between it and the cell's start is told by its stack.
  void keep_own_failures(Summary& part, Position first, uint64_t reborn) const {
    std::erase_if(part.pool_failures, [&](const capture::PoolFailure& failure) {
      if (failure.events == first.events) return !failure.is_refusal || !is_in_cell(failure.stack);
      return failure.events < first.events || failure.events > position_.events;
    });
    for (capture::PoolFailure& failure : part.pool_failures) {
      failure.events = failure.events - first.events + reborn;
      failure.failures -= std::min(failure.failures, first.failures);
    }
  }

  const Request& request_;
  const Summary& whole_;
  ProcessLog log_;
  LiveBlocks blocks_;
  uint64_t start_;
  Position position_;
  std::set<format::Account> changed_totals_;
  Ends ends_;
};

}  // namespace

std::vector<Ends> cut(const Request& request, const Path& folder, capture::Capture& capture) {
  std::vector<Ends> ends;
  for (const Summary& whole : std::exchange(capture.processes, {})) {
    if (whole.start_time > request.to) continue;
    ProcessCut process(request, whole);
    if (process.ended_before()) continue;
    Summary& part = capture.processes.emplace_back(whole);
    part.stem = folder / Path(whole.stem).filename();
    // These are of the process's whole life, and a later cell may use what this one does not.
    part.kv_caches.clear();
    part.has_uses = false;
    ends.push_back(process.write(part));
  }
  capture.nvml.clear();
  return ends;
}

}  // namespace gpumem::cell

#include "analyzer/exports/torch_snapshot.h"

#include <fmt/format.h>

#include <ranges>
#include <unordered_map>

#include "analyzer/base/error.h"
#include "analyzer/exports/pickle_writer.h"
#include "analyzer/exports/selection.h"
#include "analyzer/render/site_text.h"
#include "analyzer/replay/pool_layout.h"
#include "analyzer/snapshots/snapshot.h"

namespace gpumem::exports {
namespace {

using format::EventType;
using snapshots::Action;
using snapshots::Entry;
using snapshots::Opcode;

bool shows_pool(const replay::Run& run, replay::Part part) {
  const format::Account pool = format::in_use_of(part.account);
  return run.counters({part.process, pool}).allocations > 0 &&
         !run.process(part.process).has_pool_totals(pool);
}

// One process's events on one device, as a snapshot's entries. Where there is no pool, each of the
// driver's allocations is a segment that one block fills.
class EntryMaker {
 public:
  using Take = std::function<void(const Entry&)>;

  EntryMaker(const replay::Run& run, replay::Part part)
      : run_(run), part_(part), summary_(run.process(part.process)) {}

  void play(const Take& take) {
    take_ = &take;
    auto failure = summary_.pool_failures.begin();
    const auto add_failures = [&](uint64_t events) {
      for (; failure != summary_.pool_failures.end() && failure->events <= events; ++failure) {
        if (failure->device == part_.account && has_pool_) fail(*failure);
      }
    };
    for (capture::ProcessLog log(summary_); log.step() != capture::ProcessLog::Step::end;
         log.advance()) {
      if (log.step() != capture::ProcessLog::Step::event) continue;
      add_failures(log.event().number - 1);
      is_traced_ = !summary_.snapshot || log.event().number > summary_.snapshot->events_before;
      time_ = run_.replay.unix_time(part_.process, log.time()) / 1000;
      apply(log.event());
    }
    add_failures(UINT64_MAX);
  }

  // At the end, by address.
  std::map<uint64_t, Entry> segments;
  std::map<uint64_t, Entry> blocks;

 private:
  void apply(const format::Event& event) {
    if (event.type == EventType::block_origin) origin_ = event;
    if (!event.has_site()) return;
    const capture::SiteRecord& site = summary_.sites[index_of(event.site)];
    if (format::device_of(site.account) != part_.account) return;
    const Entry entry{
        .stack = site.stack,
        .stream = static_cast<uint32_t>(origin_.address / format::kPasses),
        .address = event.address % (uint64_t{1} << capture::SnapshotRecord::kAddressBits),
        .size = event.size,
        .block_size = event.size};
    const format::Holding change = change_of(event);
    if (format::is_in_use(site.account)) {
      if (has_pool_ && change.count != 0) change_block(entry, change.count == 1);
      return;
    }
    taken_ += change.bytes;
    if (event.type == EventType::move_out) {
      moving_ = event.address;
    } else if (event.type == EventType::move_in) {
      if (has_pool_ && site.role == format::Role::pool_segment)
        add_segment(moving_, entry, site.kind == format::Kind::virtual_memory);
    } else if (event.type == EventType::failure) {
      if (!has_pool_) fail({{part_.account, event.size, 0, 0, site.stack, {}}, false});
    } else if (change.count == 1) {
      if (!has_pool_ && event.size > 0) add_lone_block(event.address, entry);
    } else if (change.count != 0) {
      remove_segment(event.address);
    }
  }

  void change_block(Entry block, bool is_added) {
    if (!is_added) return remove_block(block.address);
    if (const uint64_t request = std::exchange(origin_.size, 0); request != 0)
      block.size = std::min(request, block.size);
    if (block.size > 0) add(blocks[block.address] = block, Action::alloc);
  }

  // The capture has a handle for some, so all are given addresses anew.
  void add_lone_block(uint64_t name, Entry entry) {
    entry.address = std::exchange(next_address_, next_address_ + (entry.size + 511) / 512 * 512);
    add_segment(name, entry, false);
    add(blocks[entry.address] = entry, Action::alloc);
  }

  void remove_block(uint64_t address) {
    const auto block = blocks.extract(address);
    if (!block) return;
    add(block.mapped(), Action::free_requested);
    add(block.mapped(), Action::free_completed);
  }

  void add_segment(uint64_t name, Entry segment, bool is_mapped) {
    segment.action = is_mapped ? Action::segment_map : Action::segment_alloc;
    starts_[name] = segment.address;
    add(segments[segment.address] = segment, segment.action);
  }

  void remove_segment(uint64_t name) {
    const auto start = starts_.extract(name);
    if (!start) return;
    if (!has_pool_) remove_block(start.mapped());
    if (const auto segment = segments.extract(start.mapped())) {
      const bool is_mapped = segment.mapped().action == Action::segment_map;
      add(segment.mapped(), is_mapped ? Action::segment_unmap : Action::segment_free);
    }
  }

  // The viewer wants what the driver had free, of which a capture has only an estimate.
  void fail(const capture::PoolFailure& failure) {
    const uint64_t capacity = summary_.devices.at(part_.account).capacity.value_or(0);
    uint64_t left = capacity - std::min(capacity, taken_ + replay::kLikelyContext);
    if (!failure.is_refusal) left = std::min(left, failure.size);
    is_traced_ = true;
    add({.stack = failure.stack,
         .address = failure.device_free.value_or(left),
         .size = failure.size},
        Action::oom);
  }

  void add(Entry entry, Action action) const {
    entry.action = action;
    entry.time = time_;
    if (is_traced_) (*take_)(entry);
  }

  const replay::Run& run_;
  const replay::Part part_;
  const capture::Summary& summary_;
  const bool has_pool_ = shows_pool(run_, part_);
  const Take* take_ = nullptr;
  bool is_traced_ = true;  // not while a snapshot's first moment is being set up
  uint64_t time_ = 0;
  uint64_t taken_ = 0;
  format::Event origin_{};
  uint64_t moving_ = 0;
  uint64_t next_address_ = uint64_t{1} << 32;
  std::unordered_map<uint64_t, uint64_t> starts_;  // of segments, by their names in the log
};

class SnapshotWriter {
 public:
  SnapshotWriter(const replay::Run& run, const Writer& write) : run_(run), out_(write) {}

  // `parts` are by their numbers in the viewer.
  void write(const std::map<uint32_t, replay::Part>& parts, const std::vector<std::string>& notes) {
    std::map<uint32_t, EntryMaker> makers;
    out_.dict([&] {
      out_.list(snapshots::kOwnNotesKey, notes, [&](const std::string& note) { out_.value(note); });
      out_.list("device_traces", std::views::iota(0U, parts.rbegin()->first + 1), [&](uint32_t at) {
        out_.put(Opcode::empty_list);
        if (!parts.contains(at)) return;
        process_ = parts.at(at).process;
        makers.try_emplace(at, run_, parts.at(at)).first->second.play([&](const Entry& entry) {
          write_entry(entry);
          out_.put(Opcode::append);
        });
      });
      out_.value("segments");
      out_.put(Opcode::empty_list);
      for (const auto& [number, maker] : makers) {
        process_ = parts.at(number).process;
        write_segments(number, maker);
      }
    });
    out_.put(Opcode::stop);
  }

 private:
  void write_entry(const Entry& entry) {
    out_.dict([&] {
      out_.pair("action", snapshots::kActionNames[static_cast<size_t>(entry.action)]);
      out_.pair(entry.action == Action::oom ? "device_free" : "addr", entry.address);
      out_.pair("size", entry.size);
      if (entry.block_size > entry.size) out_.pair("block_size", entry.block_size);
      out_.pair("stream", entry.stream);
      out_.pair("time_us", entry.time);
      write_frames(entry.stack);
    });
  }

  // Mappings that touch are one segment, since a block may span them.
  void write_segments(uint32_t device, const EntryMaker& maker) {
    for (auto next = maker.segments.begin(); next != maker.segments.end();) {
      Entry segment = next++->second;
      const bool is_small = segment.size <= 2 << 20;
      for (; next != maker.segments.end() && segment.action == Action::segment_map &&
             next->second.action == segment.action && next->first == segment.address + segment.size;
           ++next)
        segment.size += next->second.size;
      write_segment(device, segment, is_small, blocks_in(segment, maker.blocks));
      out_.put(Opcode::append);
    }
  }

  // With the gaps between them, for which nothing was requested.
  static std::vector<Entry> blocks_in(const Entry& segment, const std::map<uint64_t, Entry>& all) {
    std::vector<Entry> blocks;
    const uint64_t end = segment.address + segment.size;
    uint64_t address = segment.address;
    for (auto next = all.lower_bound(address); address < end; next = all.lower_bound(address)) {
      const bool is_inside =
          next != all.end() && next->first < end && next->second.block_size <= end - next->first;
      const uint64_t gap = (is_inside ? next->first : end) - address;
      blocks.push_back(gap > 0 ? Entry{.address = address, .block_size = gap} : next->second);
      address += blocks.back().block_size;
    }
    return blocks;
  }

  void write_segment(uint32_t device, const Entry& segment, bool is_small,
                     const std::vector<Entry>& blocks) {
    uint64_t requested = 0;
    uint64_t allocated = 0;
    for (const Entry& block : blocks) {
      requested += block.size;
      allocated += block.size > 0 ? block.block_size : 0;
    }
    out_.dict([&] {
      out_.pair("device", device);
      out_.pair("address", segment.address);
      out_.pair("total_size", segment.size);
      out_.pair("allocated_size", allocated);
      out_.pair("active_size", allocated);
      out_.pair("requested_size", requested);
      out_.pair("stream", segment.stream);
      out_.pair("segment_type", is_small ? "small" : "large");
      out_.pair("segment_pool_id", 0U);
      out_.value(0U);
      out_.put(Opcode::tuple2);
      out_.value("is_expandable");
      out_.put(segment.action == Action::segment_map ? Opcode::yes : Opcode::no);
      write_frames(segment.stack);
      out_.list("blocks", blocks, [&](const Entry& block) { write_block(block); });
    });
  }

  void write_block(const Entry& block) {
    out_.dict([&] {
      out_.pair("address", block.address);
      out_.pair("size", block.block_size);
      out_.pair("requested_size", block.size);
      out_.pair("state", block.size > 0 ? "active_allocated" : "inactive");
      write_frames(block.stack);
    });
  }

  void write_frames(format::StackId id) {
    const report::Stack& stack = run_.sites.stack(process_, id);
    out_.value("frames");
    out_.shared(stacks_, &stack, [&] {
      out_.list(stack, [&](const report::Frame& frame) {
        out_.shared(frames_, frame, [&] { write_frame(frame); });
      });
    });
  }

  void write_frame(const report::Frame& frame) {
    out_.dict([&] {
      out_.pair("name", frame.function);
      out_.pair("filename", frame.file.value_or(frame.library.value_or("??")));
      out_.pair("line", frame.line.value_or(0));
    });
  }

  const replay::Run& run_;
  PickleWriter out_;
  size_t process_ = 0;
  std::map<const report::Stack*, uint32_t> stacks_;
  std::map<report::Frame, uint32_t> frames_;
};

}  // namespace

std::vector<std::string> write_snapshot(const replay::Run& run, const report::Report& report,
                                        const Writer& write) {
  std::vector<std::string> notes = warnings_of(report);
  std::map<uint32_t, replay::Part> parts;
  for (size_t index = 0; index < report.devices.size(); ++index) {
    const report::Device& device = report.devices[index];
    const std::string label = render::device_label(device.device, device.host);
    for (const replay::Part part : run.parts(index)) {
      if (run.counters(part).allocations + run.counters(part).failures == 0) continue;
      if (run.is_thinned(part.process)) {
        throw Error(
            "a snapshot needs every event, and early ones were dropped; record with --steps, or "
            "raise --max-capture");
      }
      // A snapshot is of one process, so each that shares a device needs another number for it.
      const uint32_t ordinal = run.map.devices()[index].ordinal;
      const uint32_t number = std::max(ordinal, parts.empty() ? 0 : parts.rbegin()->first + 1);
      parts[number] = part;
      if (number != ordinal) {
        notes.push_back(fmt::format("its device {} is {}, in process {}", number, label,
                                    run.process(part.process).pid));
      }
      const uint64_t outside =
          shows_pool(run, part) ? run.pools.share(index, part.process).outside_peak : 0;
      if (outside > 0) {
        notes.push_back(fmt::format("its device {} leaves out up to {} that lay outside the pool",
                                    number, human_size(outside)));
      }
    }
  }
  if (parts.empty()) throw Error("the run allocated no memory on a GPU, so it has no snapshot");
  SnapshotWriter(run, write).write(parts, notes);
  return notes;
}

}  // namespace gpumem::exports

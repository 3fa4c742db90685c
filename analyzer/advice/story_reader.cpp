// Reads a Story: the blocks from the layers' trace, and what else the log says of them.
#include <unordered_map>

#include "analyzer/advice/looks.h"
#include "analyzer/capture/process_log.h"
#include "analyzer/capture/uncached_pools.h"
#include "analyzer/loops/step_choice.h"

namespace gpumem::advice {
namespace {

using capture::NumberedEvent;
using format::EventType;
using format::Reach;

class StoryReader {
 public:
  // It reads `capture`, up to the event of that number.
  StoryReader(Story& story, bool has_died, const capture::Capture& capture, uint64_t until)
      : story_(story),
        capture_(capture),
        summary_(story.summary),
        device_(story.part.account),
        until_(until) {
    if (!has_died) return;
    for (const capture::PoolFailure& failure : summary_.pool_failures) {
      if (failure.device == device_ && failure.events >= fatal_event_) {
        fatal_event_ = failure.events;
        story.fatal_request = {
            .size = failure.size, .born = fatal_event_ * kTick + 1, .in_pool = true};
      }
    }
    if (story.fatal_request) return;
    if (const replay::Kept* kept = story.run.kept(story.part.process)) {
      fatal_event_ = kept->devices().last_failure().time;
    } else {
      failures_left_ = story.run.counters(story.part).failures;
    }
  }

  const std::vector<Time>& step_ends() const { return step_ends_; }

  void read() {
    const size_t process = story_.part.process;
    const format::ScopeId step = story_.run.growth.step_of(process).first;
    const format::ScopeId pytorchs = loops::PhaseScopes(summary_).step;
    step_ = pytorchs != format::ScopeId::none ? pytorchs : step;
    trace_ = replay::read_trace(capture_, story_.run.sites, process, step);
    std::erase_if(trace_.blocks, [&](const auto& block) { return block.device != device_; });
    story_.blocks.reserve(trace_.blocks.size());
    for (capture::ProcessLog log(capture_.processes[process]);
         log.step() != capture::ProcessLog::Step::end; log.advance()) {
      if (log.step() != capture::ProcessLog::Step::event) continue;
      if (trace_.is_cut_short && story_.blocks.size() == trace_.blocks.size()) break;
      if (log.event().number > until_) break;
      now_ = log.event().number * kTick;
      has_ended() ? apply_after_end(log.event()) : apply(log.event());
    }
    looks_.finish();
    for (const auto& blocks : live_) {
      for (const auto& [address, block] : blocks) story_.blocks[block].last_look = looks_.latest();
    }
    story_.layers = std::move(trace_.layers);
    story_.maps_segments = trace_.maps_segments;
    story_.is_cut_short = trace_.is_cut_short;
    if (story_.is_cut_short) story_.fatal_request.reset();
  }

 private:
  struct Thread {
    std::vector<uint32_t> works;  // that are open
    std::vector<uint32_t> nodes;
    bool evaluates = false;
  };

  bool has_ended() const { return story_.fatal_request && now_ > story_.fatal_request->born; }

  // The failed operator still looks at the variables, and what was garbage may yet be collected.
  void apply_after_end(const NumberedEvent& event) {
    const bool was_collected = std::exchange(is_collecting_, event.type == EventType::collected);
    if (event.type == EventType::free && was_collected) {
      if (const uint32_t block = block_at(event.address); block != kNone)
        story_.blocks[block].is_collected = true;
    }
    if (event.type == EventType::free) live_[1].erase(event.address);
    if (event.type >= EventType::look && event.type <= EventType::held && !thread_->works.empty())
      apply(event);
    if (event.type == EventType::work_end) {
      apply(event);
      thread_->works.clear();
    }
  }

  void apply(const NumberedEvent& event) {
    const auto subject = static_cast<uint32_t>(event.site);
    switch (event.type) {
      case EventType::thread: thread_ = &threads_[subject]; break;
      case EventType::work: return begin_work(event);
      case EventType::use: return add_use(event);
      case EventType::work_end: return end_work(event);
      case EventType::node: return event.size != 0 ? begin_node(event.address) : end_node();
      case EventType::collected: is_collecting_ = true; break;
      case EventType::scope_open:
      case EventType::scope_close: return change_phase(event);
      case EventType::look:
        thread_->evaluates = event.size != 0;
        return looks_.begin(static_cast<Reach>(subject % format::kReaches), now_);
      case EventType::held:
        if (const uint32_t block = block_at(event.address);
            block != kNone && subject - 1 < summary_.variables.size())
          looks_.add(block, subject - 1, event.size / 2, event.size % 2 != 0);
        break;
      case EventType::shape:
        if (const uint32_t block = block_at(event.address);
            block != kNone && subject <= summary_.shapes.size())
          story_.blocks[block].shape = format::ShapeId{subject};
        break;
      default:
        if (event.has_site()) change(event);
    }
  }

  // A pool's block before the segment around it.
  uint32_t block_at(uint64_t address) const {
    for (const auto* blocks : {&live_[1], &live_[0]}) {
      const auto after = blocks->upper_bound(address);
      if (after == blocks->begin()) continue;
      const auto [start, number] = *std::prev(after);
      if (address - start < story_.blocks[number].size) return number;
    }
    return kNone;
  }

  void change(const NumberedEvent& event) {
    const capture::SiteRecord& site = summary_.sites[index_of(event.site)];
    if (format::device_of(site.account) != device_ || site.kind == format::Kind::pool_total) return;
    if (event.type == EventType::failure) return fail(event);
    const int64_t count = static_cast<int64_t>(change_of(event).count);
    if (count == 0 || event.type == EventType::move_in || event.type == EventType::move_out) return;
    story_.clock.emplace_back(now_, story_.run.replay.unix_time(story_.part.process, event.time));
    auto& live = live_[format::is_in_use(site.account) ? 1 : 0];
    if (count > 0) return add_block(event, site, live);
    const auto found = live.find(event.address);
    if (found != live.end()) {
      Block& block = story_.blocks[found->second];
      block.died = now_;
      block.last_look = looks_.latest();
      block.is_collected = is_collecting_;
      live.erase(found);
    } else if (!format::is_in_use(site.account) && !is_retrying_ && event.type == EventType::free) {
      story_.releases.push_back(now_);
    }
    is_collecting_ = false;
  }

  void fail(const NumberedEvent& event) {
    story_.refusals.push_back(now_);
    is_retrying_ = true;
    const bool is_fatal = failures_left_ > 0 ? --failures_left_ == 0 : event.number == fatal_event_;
    if (is_fatal && !story_.fatal_request)
      story_.fatal_request = {.size = event.size, .born = now_ + 1};
  }

  void add_block(const NumberedEvent& event, const capture::SiteRecord& site,
                 std::map<uint64_t, uint32_t>& live) {
    const auto number = static_cast<uint32_t>(story_.blocks.size());
    if (number == trace_.blocks.size() || trace_.blocks[number].event != event.number) return;
    const replay::Block& known = trace_.blocks[number];
    Block& block = story_.blocks.emplace_back();
    const uint64_t size =
        known.size - known.own_size() <= UINT32_MAX ? known.own_size() : known.size;
    static_cast<Life&>(block) = {
        .size = size,
        .born = now_,
        .slack = static_cast<uint32_t>(known.size - size),
        .stream = known.stream,
        .in_pool = known.in_pool,
        .is_stream_ordered = site.kind == format::Kind::pool || site.kind == format::Kind::graph};
    block.site = known.site;
    block.layer = known.layer;
    block.type = known.type;
    block.pass = known.pass;
    block.is_workspace = known.is_workspace;
    block.has_escaped = now_ <= story_.start;
    live[event.address] = number;
    if (!block.in_pool) return;
    is_retrying_ = false;
    if (!thread_->works.empty())
      story_.works[block.maker = thread_->works.back()].made.push_back(number);
    if (!thread_->nodes.empty())
      story_.nodes[block.node = thread_->nodes.back()].made.push_back(number);
  }

  void begin_work(const NumberedEvent& event) {
    const auto place = format::WorkPlace::of(event.address);
    const auto stack = static_cast<uint32_t>(event.site);
    const auto layer = static_cast<uint32_t>(place.layer);
    thread_->works.push_back(static_cast<uint32_t>(story_.works.size()));
    Work& work = story_.works.emplace_back();
    work.begin = work.end = now_;
    if (event.size - 1 < summary_.kernels.size()) work.name = summary_.kernels[event.size - 1];
    if (stack <= summary_.stacks.size()) work.stack = format::StackId{stack};
    if (layer < trace_.layer_numbers.size()) work.layer = trace_.layer_numbers[layer];
    if (!thread_->nodes.empty()) work.node = thread_->nodes.back();
    work.kind = place.kind;
    work.pass = work.node != kNone ? Pass::backward : place.pass;
    if (work.kind == WorkKind::blind_launch) story_.blind_launches.push_back(now_);
  }

  void add_use(const NumberedEvent& event) {
    const uint32_t block = block_at(event.address);
    if (block == kNone || thread_->works.empty()) return;
    Work& work = story_.works[thread_->works.back()];
    story_.blocks[block].has_escaped |= work.kind == WorkKind::escape;
    story_.blocks[block].uses.push_back({thread_->works.back(), event.size});
    work.uses.push_back({block, event.size});
  }

  void end_work(const NumberedEvent& event) {
    constexpr uint64_t kMostNodes = 1 << 16;
    if (thread_->works.empty()) return;
    const uint32_t number = thread_->works.back();
    thread_->works.pop_back();
    Work& work = story_.works[number];
    work.end = now_;
    work.marks = static_cast<uint32_t>(event.site);
    work.records = event.size > 0;
    work.evaluates = thread_->evaluates && work.is_in_model();
    for (uint64_t node = 0; node < std::min(event.size, kMostNodes); ++node)
      node_makers_[event.address + node] = number;
  }

  void begin_node(uint64_t id) {
    const auto number = static_cast<uint32_t>(story_.nodes.size());
    const auto maker = node_makers_.find(id);
    const auto passes = static_cast<uint32_t>(story_.backward_passes.size());
    story_.nodes.push_back({now_, now_, maker != node_makers_.end() ? maker->second : kNone,
                            std::max(passes, 1U) - 1});
    if (maker != node_makers_.end()) story_.works[maker->second].nodes.push_back(number);
    thread_->nodes.push_back(number);
  }

  void end_node() {
    if (thread_->nodes.empty()) return;
    story_.nodes[thread_->nodes.back()].end = now_;
    thread_->nodes.pop_back();
  }

  void change_phase(const NumberedEvent& event) {
    const capture::ScopeRecord& scope = summary_.scopes[index_of(event.scope())];
    if (event.type == EventType::scope_close && event.scope() == step_ && now_ > story_.start)
      step_ends_.push_back(now_);
    const bool is_backward = scope.name == format::kBackwardName;
    if (!scope.is_inferred || (!is_backward && scope.name != format::kOptimizerName)) return;
    std::vector<Span>& spans = is_backward ? story_.backward_passes : story_.optimizer_steps;
    if (event.type == EventType::scope_open) spans.push_back({now_, kForever});
    if (event.type == EventType::scope_close && !spans.empty()) spans.back().end = now_;
  }

  Story& story_;
  const capture::Capture& capture_;
  const capture::Summary& summary_;
  format::Account device_;
  uint64_t until_;
  format::ScopeId step_ = format::ScopeId::none;
  std::vector<Time> step_ends_;
  replay::Trace trace_;
  Looks looks_{story_.blocks};
  std::map<uint64_t, uint32_t> live_[2];  // the driver's, and the pool's
  std::map<uint32_t, Thread> threads_;
  Thread* thread_ = &threads_[0];
  std::unordered_map<uint64_t, uint32_t> node_makers_;
  Time now_ = 0;
  uint64_t fatal_event_ = 0;
  uint64_t failures_left_ = 0;
  bool is_collecting_ = false;
  bool is_retrying_ = false;
};

// False if the step that has the peak was not kept from its start.
bool read_excerpt(Story& story, bool has_died) {
  const auto [process, device] = story.part;
  const replay::Kept* kept = story.run.kept(process);
  if (kept == nullptr) return false;
  const format::DeviceDigest::Device& own = kept->devices().device(device);
  const uint64_t peak = story.has_pool ? own.in_use.peak_time : own.taken.peak_time;
  const auto bounds = kept->bounds_around(peak);
  const std::optional<replay::Excerpt> excerpt = bounds ? kept->steps(*bounds) : std::nullopt;
  if (!excerpt) return false;
  story.is_excerpt = true;
  story.start = excerpt->is_first ? 0 : excerpt->from * kTick;
  story.earlier_shapes = excerpt->earlier_shapes;
  StoryReader reader(story, has_died, excerpt->capture, excerpt->until);
  reader.read();
  const Time end = story.fatal_request ? story.fatal_request->born : kForever;
  if (end <= story.start) return false;
  if (end > excerpt->until * kTick + 1) story.fatal_request.reset();
  story.is_unfinished = !excerpt->is_last;

  const std::vector<Time>& ends = reader.step_ends();
  const bool has_steps = story.run.growth.step_of(process).second > 0;
  const auto before = std::ranges::lower_bound(ends, peak * kTick) - ends.begin();
  if (!excerpt->is_first) {
    if (has_steps && before == 0) return false;
    // What the first of them made may live through the second.
    story.priced.begin = before > 0 ? ends[before > 1 ? 1 : 0] : story.start;
  }
  if (!excerpt->is_last && !story.fatal_request && std::cmp_less(before, ends.size()))
    story.priced.end = ends.back();
  return !story.is_cut_short;
}

}  // namespace

std::optional<Story> read_story(const replay::Run& run, replay::Part part, bool has_died) {
  Story story{run, part};
  story.has_pool = run.counters({part.process, format::in_use_of(part.account)}).peak > 0 &&
                   !has_only_uncached_pools(story.summary, part.account);
  story.is_pytorchs =
      story.has_pool && story.summary.pools_on(part.account).is_only(format::Pool::pytorch);
  if (!run.is_thinned(part.process)) {
    StoryReader(story, has_died, run.capture, UINT64_MAX).read();
  } else if (!read_excerpt(story, has_died)) {
    return std::nullopt;
  }
  story.is_unfinished |= has_died || story.is_cut_short || story.summary.exit_code != 0 ||
                         run.endings[part.process] != replay::Ending::exited;
  return story;
}

}  // namespace gpumem::advice

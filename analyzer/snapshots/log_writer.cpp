#include "analyzer/snapshots/log_writer.h"

#include <queue>

#include "gpumem/format/layers.h"

namespace gpumem::snapshots {
namespace {

using format::EventType;
using format::Kind;
using format::Pass;
using format::Role;

// Each call of an optimizer's step() ends a step.
constexpr format::ScopeId kStepScope{1};
constexpr format::ScopeId kOptimizerScope{2};

class LogWriter {
 public:
  // `start` is in Unix microseconds.
  LogWriter(Snapshot& snapshot, uint64_t start, capture::SnapshotRecord& record,
            capture::Summary& summary)
      : stacks_(snapshot.stacks),
        steps_(snapshot.optimizer_steps),
        record_(record),
        summary_(summary),
        start_(start),
        now_(start) {
    summary.start_unix_time = 1000 * start;
    summary.last_segment = 1;
    record.log.block(totals_.encode(format::Totals::Depth::levels));
    // The list of steps may go further back than the trace.
    std::erase_if(steps_, [&](const Period& step) { return start == 0 || step.begin < start; });
    if (steps_.empty()) return;
    summary.scopes = {{format::ScopeId::none, format::kStepName, format::StepRank::named_so},
                      {kStepScope, format::kOptimizerName, format::StepRank::never, true}};
    keep(totals_.add_scope() && totals_.add_scope());
  }

  void begin_trace() {
    record_.events_before = totals_.events();
    if (!steps_.empty()) step_opened_ = open(kStepScope);
  }

  void advance_to(uint64_t time) {
    // PyTorch gave no times before 2.2.
    if (start_ == 0) time = now_ + 1;
    while (step_ < steps_.size() &&
           time >= (optimizer_opened_ != 0 ? steps_[step_].end + 1 : steps_[step_].begin))
      change_phase();
    now_ = std::max(now_, time);
  }

  void write(format::Account device, const Change& change) {
    const uint64_t address = change.address | uint64_t{device}
                                                  << capture::SnapshotRecord::kAddressBits;
    const bool is_mapped =
        change.action == Action::segment_map || change.action == Action::segment_unmap;
    const auto segment_site = [&](Role role) {
      return site(device, is_mapped ? Kind::virtual_memory : Kind::plain, change.stack, role);
    };
    switch (change.action) {
      case Action::segment_alloc:
      case Action::segment_map:
        add(EventType::allocation, segment_site(Role::plain), change.size, address);
        add(EventType::move_out, segment_site(Role::plain), change.size, address);
        return add(EventType::move_in, segment_site(Role::pool_segment), change.size, address);
      case Action::segment_free:
      case Action::segment_unmap:
        return add(EventType::free, segment_site(Role::pool_segment), change.size, address);
      case Action::oom:
        return summary_.pool_failures.push_back(
            {{device, change.size, totals_.events(), 0, change.stack, {}}, true, change.address});
      default: return write_block(device, change, address);
    }
  }

  void finish() {
    while (step_ < steps_.size()) change_phase();
    const format::Encoder checkpoint = totals_.encode(format::Totals::Depth::history);
    keep(record_.log.ok() && checkpoint.ok());
    summary_.checkpoint.assign(checkpoint.bytes().begin(), checkpoint.bytes().end());
  }

 private:
  void write_block(format::Account device, const Change& block, uint64_t address) {
    const uint64_t size =
        record_.devices.at(device).sizes == "blocks" ? block.block_size : block.size;
    const format::SiteId own =
        site(format::in_use_of(device), Kind::pool_block, block.stack, Role::plain);
    if (block.action != Action::alloc) return add(EventType::free, own, size, address);
    const Pass pass = stacks_.is_in_backward_pass(block.stack) ? Pass::backward
                      : optimizer_opened_ != 0                 ? Pass::optimizer
                                                               : Pass::outside;
    add(EventType::block_origin, {}, block.size,
        static_cast<uint8_t>(pass) + uint64_t{format::kPasses} * block.stream);
    add(EventType::allocation, own, size, address);
    if (pass == Pass::backward && serves_one_step(block))
      add(EventType::label, {}, label_number(format::MemoryType::parameter_gradients, true),
          address);
  }

  // Of what a backward pass makes, only gradients outlast the optimizer's step and go before the
  // next. One that stays for longer may be anything, such as a workspace.
  bool serves_one_step(const Change& block) const {
    return step_ < steps_.size() && block.freed_at > steps_[step_].end &&
           block.freed_at < (step_ + 1 < steps_.size() ? steps_[step_ + 1].begin : UINT64_MAX);
  }

  void change_phase() {
    now_ = std::max(now_, optimizer_opened_ != 0 ? steps_[step_].end : steps_[step_].begin);
    if (optimizer_opened_ == 0) {
      optimizer_opened_ = open(kOptimizerScope);
      return;
    }
    ++step_;
    close(kOptimizerScope, std::exchange(optimizer_opened_, 0));
    close(kStepScope, step_opened_);
    if (step_ < steps_.size()) step_opened_ = open(kStepScope);
  }

  uint64_t open(format::ScopeId scope) {
    add(EventType::scope_open, static_cast<format::SiteId>(scope), 0, 0);
    return totals_.events();
  }
  void close(format::ScopeId scope, uint64_t opened) {
    add(EventType::scope_close, static_cast<format::SiteId>(scope), totals_.events() + 1 - opened,
        step_);
  }

  format::SiteId site(format::Account account, Kind kind, format::StackId stack, Role role) {
    format::SiteId& id = sites_[{stack, account, kind, role}];
    if (id != format::SiteId::none) return id;
    id = totals_.add_site(account);
    keep(id != format::SiteId::none);
    summary_.sites.push_back({account, kind, stack, {}, role, format::Maker::pytorch});
    summary_.site_kinds.emplace(account, kind);
    return id;
  }

  void add(EventType type, format::SiteId site, uint64_t size, uint64_t address) {
    const format::Event event{type, site, 1000 * (now_ - start_), size, address};
    std::array<uint8_t, format::kMaxEventSize> bytes;  // NOLINT(*-member-init)
    size_t length = 0;
    cursor_.encode(event, [&](uint8_t byte) { bytes[length++] = byte; });
    record_.log.raw({bytes.data(), length});
    keep(totals_.apply(event));
  }

  static void keep(bool was_stored) {
    if (!was_stored) throw std::bad_alloc();
  }

  const StackTable& stacks_;
  std::vector<Period>& steps_;
  capture::SnapshotRecord& record_;
  capture::Summary& summary_;
  const uint64_t start_;
  uint64_t now_;
  format::Totals totals_;
  format::EventCursor cursor_;
  std::map<std::tuple<format::StackId, format::Account, Kind, Role>, format::SiteId> sites_;
  size_t step_ = 0;
  uint64_t step_opened_ = 0;       // by the event's number
  uint64_t optimizer_opened_ = 0;  // likewise, and 0 outside it
};

}  // namespace

void write_log(const std::map<format::Account, History>& histories, Snapshot& snapshot,
               capture::SnapshotRecord& record, capture::Summary& summary) {
  using Turn = std::tuple<uint64_t, format::Account, size_t>;  // of a device's next change
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (const auto& [device, history] : histories) {
    if (!history.changes.empty()) turns.emplace(history.changes[0].time, device, 0);
  }
  LogWriter writer(snapshot, turns.empty() ? 0 : std::get<0>(turns.top()), record, summary);
  for (const auto& [device, history] : histories) {
    for (const Change& change : history.start) writer.write(device, change);
  }
  writer.begin_trace();
  while (!turns.empty()) {
    const auto [time, device, index] = turns.top();
    turns.pop();
    const std::vector<Change>& changes = histories.at(device).changes;
    writer.advance_to(time);
    writer.write(device, changes[index]);
    if (index + 1 < changes.size()) turns.emplace(changes[index + 1].time, device, index + 1);
  }
  writer.finish();
}

}  // namespace gpumem::snapshots

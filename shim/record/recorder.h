// Keeps a process's totals and writes them everywhere: the summary, the log and shared memory.
// Whatever cannot be written is reported once and marked in the capture, and the totals go on.
// Callers hold the process's lock, except where a function says otherwise.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string_view>

#include "gpumem/base/flat_map.h"
#include "gpumem/format/finding.h"
#include "gpumem/format/records.h"
#include "gpumem/format/totals.h"
#include "shim/base/interner.h"
#include "shim/record/clock.h"
#include "shim/record/destination.h"
#include "shim/record/log_writer.h"
#include "shim/record/placement_printer.h"
#include "shim/record/publisher.h"
#include "shim/record/summary_writer.h"

namespace gpumem::shim {

// Where a block lies, and which family of calls made it.
struct Place {
  format::Account account;
  format::Kind kind;
};

// The code that asked.
struct Caller {
  format::StackId stack = format::StackId::none;
  format::ScopeId scope = format::ScopeId::none;
};

// The framework that asked, and the kinds of memory that are its own to keep if it gets them.
struct Making {
  static constexpr uint8_t kDevice = 1;
  static constexpr uint8_t kManaged = 2;
  static constexpr uint8_t kPinned = 4;

  format::Maker maker = format::Maker::none;
  uint8_t kept = 0;
  bool is_for_a_pool = false;  // a pool further out is taking a segment

  bool keeps(format::Account account) const {
    return (kept & (account == format::kManaged  ? kManaged
                    : account == format::kPinned ? kPinned
                                                 : kDevice)) != 0;
  }
};

struct Site {
  Place place;
  Caller caller;
  format::Role role = format::Role::plain;
  format::Maker maker = format::Maker::none;
};

// So that a site's key fits in a word.
inline constexpr uint32_t kMostScopes = 1 << 14;

inline constexpr std::string_view kOtherKernels = "(other kernels)";

class Recorder {
 public:
  Recorder();

  // Until this is called nothing leaves the process's memory.
  void open(const Settings& settings);

  // Each capacity is the card's own, and is shown as at most `limit`.
  void set_devices(std::span<const format::DeviceIdentity> devices, uint64_t limit);
  void set_threads(format::Account device, uint32_t threads) { threads_[device] = threads; }
  void use_device(format::Account device);
  void context(format::Account device, Caller caller);

  // None if the block cannot be counted, which has then been recorded.
  format::SiteId site(const Site& site) {
    const format::SiteId* known = site_ids_.find(key_of(site));
    return known != nullptr ? *known : add_site(site);
  }
  const Site& site(format::SiteId id) const { return sites_[index_of(id)]; }

  // The summary is never thinned, so past its share of the size limit it takes no more stacks,
  // scopes, layers or kernels. If so, that has been recorded.
  bool has_room_for_names() {
    return summary_.file_size() + kLaterGrowth * (sites_.size() + scopes_) <= max_capture_ / 2 ||
           note_no_room();
  }

  // False without memory.
  bool add_scope(format::ScopeId parent, std::string_view name, format::StepRank rank,
                 bool is_inferred);
  // Adds one of gpumem/format/records.h to the summary. Gives its open bytes, or null.
  template <class Record>
  uint8_t* append(const Record& record, uint64_t open_size = 0) {
    return append(Record::kType, format::record::encoded(record), open_size);
  }
  // The same, for a record that is encoded already.
  uint8_t* append(format::RecordType type, const format::Encoder& sealed, uint64_t open_size = 0);

  // Whether records' open bytes may still be written.
  bool is_appending() const { return appending_; }

  // An event that changes an account's counters.
  [[gnu::flatten]] void record(format::EventType type, format::SiteId id, uint64_t size,
                               uint64_t address) {
    const format::Event event{type, id, clock_.now(), size, address};
    write(event);
    const format::Account account = site(id).place.account;
    live().account(account).publish(totals_.counters(account));
    if (format::is_device(account)) publish_details(site(id).place, change_of(event).bytes);
  }
  // Any other. `subject` is its site or its scope.
  template <class Id>
  void note(format::EventType type, Id subject, uint64_t size = 0, uint64_t address = 0) {
    write_rare({type, static_cast<format::SiteId>(subject), clock_.now(), size, address});
  }
  // One that says more of blocks that are there already, and so needs no time of its own.
  template <class Id>
  void remark(format::EventType type, Id subject, uint64_t size, uint64_t address) {
    write_rare({type, static_cast<format::SiteId>(subject), totals_.time(), size, address});
  }

  // Needs no lock once the recorder is open.
  bool logs_placement() const { return live().placement.load(std::memory_order_relaxed) != 0; }
  [[gnu::noinline]] void place(const format::Placement& entry);

  void name_pool(format::Account device, format::Pool pool) {
    if ((named_pools_[device] >> static_cast<int>(pool) & 1) == 0) add_pool(device, pool);
  }
  // Keeps the highest for each device.
  void pool_bound(format::Account device, uint64_t bytes);
  void pool_failure(format::Account device, uint64_t size, Caller caller);

  // Needs no lock.
  bool has_launched() const { return has_launched_.load(std::memory_order_relaxed); }
  void read_back(format::StackId stack);

  // After a failure: notes which other profiled processes are alive, and so may hold the card.
  void look_around();

  // Kernels of one name share a number. Nothing without memory.
  std::optional<uint32_t> kernel(std::string_view name);
  // A new counter, which one thread at a time may raise without the lock. Null if there is none.
  format::GuardedWord* launch_counter(uint32_t kernel, format::Account device);

  // Says why the bytes may be wrong. A repeated sentence is recorded once.
  [[gnu::cold]] void problem(std::string_view sentence);
  [[gnu::cold]] void finding(FindingKind kind, std::string_view sentence);
  // Needs no lock, and is async-signal-safe.
  void mark_lost(format::Loss loss);
  // Also warns, with errno as the cause.
  [[gnu::cold, gnu::noinline]] void lose(format::Loss loss);

  // The process is ending. Needs no lock, and is async-signal-safe.
  void mark_end(int exit_code);
  // Leaves the files as small and complete as they can be. Later events are still recorded.
  void finish();

  const format::Totals& totals() const { return totals_; }
  format::SharedCounters& live() const { return publisher_.live(); }
  bool is_shared() const { return publisher_.is_open(); }
  bool unreliable() const { return live().unreliable != 0; }
  // They last as long as the process.
  std::span<const char* const> reasons();

 private:
  // What a site or a scope may yet take in the checkpoints, outgrown ones included.
  static constexpr uint64_t kLaterGrowth = 512;

  static uint64_t key_of(const Site& site) {
    return uint64_t{static_cast<uint8_t>(site.maker)} << 60 |
           uint64_t{static_cast<uint32_t>(site.caller.stack)} << 32 |
           static_cast<uint32_t>(site.caller.scope) << 16 | site.place.account << 8 |
           static_cast<uint8_t>(site.place.kind) << 2 | static_cast<uint8_t>(site.role);
  }
  void write(const format::Event& event) {
    if (log_.has_room() || make_room()) log_.append(event);
    if (!totals_.apply(event)) lose(format::kLostMemory);
  }
  [[gnu::noinline]] void write_rare(const format::Event& event) { write(event); }
  void publish_details(Place place, uint64_t change) {
    constexpr auto relaxed = std::memory_order_relaxed;
    format::SharedDevice& details = live().details[place.account];
    if (place.kind == format::Kind::pool || place.kind == format::Kind::graph) {
      details.pooled.store(details.pooled.load(relaxed) + change, relaxed);
    }
    const uint64_t capacity = devices_[place.account].capacity;
    const auto maker_of = [&](format::SiteId id) { return site(id).maker; };
    details.took_card_up_front.store(
        totals_.early_block(place.account).took_most_of(capacity, maker_of), relaxed);
  }
  [[gnu::noinline]] format::SiteId add_site(const Site& site);
  [[gnu::cold]] bool note_no_room();
  [[gnu::cold]] void add_pool(format::Account device, format::Pool pool);
  void append_early_records();
  void add_reason(std::string_view sentence);
  bool is_new_note(std::string_view sentence);
  [[gnu::noinline]] bool make_room();
  void save_checkpoint();
  void warn_once(const Text& message);

  Clock clock_;
  LogWriter log_{keeper_};
  FlatMap<format::SiteId> site_ids_;
  Vec<Site> sites_;
  format::Totals totals_;
  Publisher publisher_;
  PlacementPrinter printer_;

  SummaryWriter summary_;
  Destination destination_;
  uint64_t start_time_;
  uint64_t max_capture_ = format::Options().max_capture;
  bool opened_ = false;
  format::Encoder early_records_;  // type, block, …: those from before it was opened
  bool logging_ = false;
  // Records are numbered by their order, so after one is lost no other may follow.
  bool appending_ = false;
  bool warned_ = false;
  bool is_full_ = false;
  uint64_t scopes_ = 0;
  std::atomic<uint64_t> lost_ = 0;

  format::DeviceIdentity devices_[format::kMaxDevices] = {};
  uint64_t unlimited_capacities_[format::kMaxDevices] = {};
  uint32_t threads_[format::kMaxDevices] = {};      // that each holds at once
  uint64_t used_devices_ = 0;                       // a bit each
  uint16_t named_pools_[format::kMaxDevices] = {};  // a bit for each Pool
  format::GuardedWord* pool_bounds_[format::kMaxDevices] = {};
  uint64_t pool_failures_ = 0;
  uint64_t failures_at_pool_failure_ = 0;
  format::record::LatestPoolFailure* latest_pool_failures_[2] = {};  // by whether it is a refusal
  std::atomic<bool> has_launched_ = false;
  FlatMap<bool> read_backs_;
  Interner kernels_;
  Interner notes_;
  FlatMap<bool> contexts_;
  FlatMap<format::GuardedWord*> sightings_;
  uint64_t next_look_ = 0;
  static constexpr uint32_t kMostNotes = 200;
  Text reason_texts_[kMostNotes];
  const char* reasons_[kMostNotes] = {};
  size_t reason_count_ = 0;
  Keeper keeper_;
};

}  // namespace gpumem::shim

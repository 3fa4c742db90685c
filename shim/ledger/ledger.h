// The accounting rules: which blocks are live, and what keeps each alive. It knows no driver.
// Callers hold the process's lock.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "gpumem/base/flat_map.h"
#include "gpumem/format/layers.h"
#include "shim/record/recorder.h"

namespace gpumem::shim {

// The context whose teardown takes a block; none for pool, graph and virtual memory.
enum class ContextId : uint32_t { none = 0 };

// How the program names what it holds. Values of different kinds may coincide.
enum class Space : uint8_t { address, array, handle, mapping, external, pool_block, backing };

struct Name {
  Space space;
  uint64_t value;
};

inline constexpr Place kImportedPlace{format::kImported, format::Kind::imported};

// One allocation or free node of a graph.
struct GraphStep {
  bool is_free;
  Place place;
  uint64_t address;
  uint64_t size;
};

// Whom the blocks that are entered next belong to.
struct Origin {
  Caller caller;
  Making making = {};
  uint32_t tidy = 0;  // the number of the innermost tidy scope's call, or 0
  format::Account device = format::kAccounts;  // the thread's current one
};

class Ledger {
  // It either holds bytes itself (a site), or keeps alive a backing that does.
  struct Entry {
    uint64_t size = 0;
    format::SiteId site = format::SiteId::none;
    ContextId context = ContextId::none;
    uint32_t references = 1;
    uint32_t backing = 0;
    uint32_t tidy = 0;
    bool left_untidy = false;  // an inner tidy scope has reported it
    bool is_segment = false;   // blocks of the program's pool lie in it
    // Of a pool's block. A framework reports every free, so its blocks outlast their mappings.
    format::Pool pool = format::Pool::custom;
  };

 public:
  // What a release took out. Releases are entered before the driver's call, since another thread
  // may be given the same address at once; if the driver then refuses, this puts them back.
  class Undo {
   public:
    bool empty() const { return !has_first_; }

   private:
    friend Ledger;
    struct Step {
      Name name;
      Entry entry;  // as it was
      format::EventType restore;
    };
    bool has_first_ = false;
    Step first_{};  // apart from the rest, so that a plain free allocates nothing
    Vec<Step> rest_;
  };

  explicit Ledger(Recorder& recorder) : recorder_(recorder) {}

  void attribute_to(const Origin& origin) { origin_ = origin; }
  const Origin& origin() const { return origin_; }

  // Under a limit, room is set aside before the driver is asked, so that two threads cannot both
  // take the last of it. False if there is none.
  void set_limit(uint64_t limit) { limit_ = limit; }
  uint64_t limit() const { return limit_; }
  uint64_t room_left(format::Account device) const;
  bool set_aside(format::Account account, uint64_t size);
  void give_back(format::Account account, uint64_t size);
  bool has_room_for_graph(std::span<const GraphStep> steps, bool auto_free);

  // A block that goes when its name is released.
  void allocate(Name name, uint64_t size, Place place, ContextId context);
  void fail(uint64_t size, Place place);
  // Opening the same IPC handle again gives the same address, and needs one more close.
  void import_address(uint64_t address, uint64_t size, ContextId context);

  // A block that goes when this name and all that are derived from it have been released.
  void allocate_shared(Name name, uint64_t size, Place place, ContextId context);
  // An imported handle's size shows only when it is mapped.
  void import_handle(uint64_t handle);
  // A multicast object has a handle, and no memory of its own.
  void add_empty_handle(uint64_t handle) { insert({Space::handle, handle}, {}); }
  // An imported handle has turned out to be one.
  void empty_handle(uint64_t handle) {
    Entry* entry = find({Space::handle, handle});
    Undo never;
    if (entry != nullptr) release({Space::backing, std::exchange(entry->backing, 0)}, never);
  }
  void derive(Name name, Name parent, ContextId context);
  void map(uint64_t address, uint64_t size, uint64_t handle);
  void retain(uint64_t handle, uint64_t address);
  // Something that we cannot see may keep this handle's memory alive.
  void mark_held_elsewhere(uint64_t handle);

  // False for most numbers that are no address of a device's block. Needs no lock.
  bool may_be_in_a_block(uint64_t word) const {
    return lowest_.load(std::memory_order_relaxed) <= word &&
           word <= highest_.load(std::memory_order_relaxed);
  }

  bool is_live(uint64_t address) { return find({Space::address, address}) != nullptr; }
  void launch_graph(std::span<const GraphStep> steps, bool auto_free);
  // One failure, of all that the graph allocates, where its first allocation lies.
  void fail_graph(std::span<const GraphStep> steps);

  void release(Name name, Undo& undo);
  void unmap(uint64_t address, uint64_t size, Undo& undo);
  // What is mapped there later is no longer the pool's that had these addresses.
  void free_addresses(uint64_t address, uint64_t size);
  void tear_down(ContextId context, Undo& undo);
  void restore(const Undo& undo);

  std::optional<format::Account> account_of(Name name);

  // What the program says of its own blocks (declarations.cpp).
  enum class Answer : uint8_t { done, unknown, not_on_a_device, repeated };
  Answer keep(uint64_t pointer);
  Answer label(uint64_t pointer, format::MemoryType type);
  // Of the pool block that begins there, if there is one.
  void label_block(uint64_t address, format::MemoryType type, format::LayerId layer) {
    if (find({Space::pool_block, address}) != nullptr)
      recorder_.remark(format::EventType::label, layer, format::label_number(type, true), address);
  }
  // Calls visit(start, size, device) for each mapping of a device's memory that is no pool's.
  template <class Visit>
  void each_own_mapping(Visit visit) {
    table(Space::mapping).for_each([&](uint64_t start, Entry& mapping) {
      const Entry* holder = holder_of(&mapping);
      if (holder == nullptr || mapping.is_segment) return;
      const format::Account account = recorder_.site(holder->site).place.account;
      if (format::is_device(account)) visit(start, mapping.size, account);
    });
  }
  // Records what that call left behind, which then belongs to the tidy scope around it.
  format::Holding end_tidy(uint32_t tidy, format::ScopeId scope, uint32_t outer);

  // The blocks that pools hand out (pool_blocks.cpp). One in which another pool's blocks turn out
  // to lie is on loan to that pool, and is no longer in use.
  Answer add_pool_block(uint64_t address, uint64_t size, format::Pool pool = format::Pool::custom);
  Answer remove_pool_block(uint64_t address, format::Pool pool = format::Pool::custom);
  // Of a block that a framework's pool has handed out; what it lies in becomes a segment.
  std::optional<format::Account> pool_device(uint64_t address) {
    Segment* segment = nullptr;
    return find_segment(address, true, segment) == Answer::done ? std::optional(segment->device)
                                                                : std::nullopt;
  }

  // Of a pool that tells no more than this (pool_totals.cpp).
  struct PoolTotals {
    uint64_t in_use = 0;
    uint64_t peak = 0;
    uint64_t reserved = 0;
    std::optional<uint64_t> allocations = {};
    uint64_t largest_block = UINT64_MAX;
  };
  void set_pool_totals(format::Account device, format::Maker owner, PoolTotals now);
  void end_pool_totals(format::Account device);
  bool has_pool_totals(format::Account device) const { return pool_totals_[device].peak > 0; }

 private:
  struct Segment {
    uint64_t start;
    uint64_t size;
    format::Account device;
    bool is_frameworks = false;
    std::optional<format::Pool> owner = {};  // the first pool that had a block in it
    // No fewer than lie in it, so that one that has none need not be searched.
    uint64_t blocks = 0;
  };
  struct Loan {
    uint64_t start;
    uint64_t size;
    format::Pool lender;
    std::optional<format::Pool> borrower;
  };

  enum class Cause : uint8_t { program, teardown };

  FlatMap<Entry>& table(Space space) { return tables_[static_cast<int>(space)]; }
  Entry* find(Name name) { return table(name.space).find(name.value); }
  bool insert(Name name, const Entry& entry);
  bool refer(Name name, Entry entry);
  Entry* holder_of(Entry* entry);
  Entry* entry_around(uint64_t address, uint64_t* start);
  Entry* entry_for(uint64_t pointer, uint64_t* start);
  void move(Entry& entry, uint64_t name, const Site& site, uint64_t start);
  void give_role(Entry& entry, uint64_t name, format::Role role, uint64_t start);
  Answer find_segment(uint64_t address, bool is_frameworks, Segment*& found,
                      format::Pool pool = format::Pool::custom);
  void keep_segment(uint64_t address);
  void add_loan(const Loan& loan);
  void lend(uint64_t address, format::Pool borrower);
  void borrow(uint64_t address, format::Pool borrower);
  bool end_loan(uint64_t address, format::Pool lender);
  Segment* find_unmapped(uint64_t address, uint64_t size);
  void note_pool_bound(format::Account device, const PoolTotals& now);
  bool adopt_segments(format::Account device, format::Maker owner, uint64_t gain);
  void move_pool_total(format::Account device, uint64_t bytes);
  void drop_segment(Name name, uint64_t size, Cause cause, Undo& undo);
  void give_origin(Entry& entry, Place place);
  void record_allocation(const Entry& entry, Name name, Place place);
  uint32_t add_backing();
  void charge(Entry& entry, Name name, uint64_t size, Place place);
  void drop(Name name, Cause cause, Undo& undo);
  void remember(Undo& undo, Name name, const Entry& entry, format::EventType restore);
  void restore(const Undo::Step& step);
  template <class Predicate>
  void drop_all(Space space, Cause cause, Undo& undo, Predicate doomed);

  Recorder& recorder_;
  FlatMap<Entry> tables_[static_cast<int>(Space::backing) + 1];
  FlatMap<bool> held_elsewhere_;
  uint32_t last_backing_ = 0;
  std::atomic<uint64_t> lowest_ = UINT64_MAX;
  std::atomic<uint64_t> highest_ = 0;
  Origin origin_;
  uint64_t limit_ = kNoLimit;
  uint64_t set_aside_[format::kMaxDevices] = {};
  PoolTotals pool_totals_[format::kMaxDevices];
  Vec<Segment> segments_;  // by address
  Vec<Loan> loans_;        // by address
  // Frameworks' segments that have been unmapped, and may be mapped again at the same addresses.
  Vec<Segment> unmapped_;
  size_t tidied_ = 0;  // entries that have a `tidy`
};

template <class Predicate>
void Ledger::drop_all(Space space, Cause cause, Undo& undo, Predicate doomed) {
  Vec<uint64_t> values;
  table(space).for_each([&](uint64_t value, const Entry& entry) {
    if (doomed(value, entry) && !values.push(value)) recorder_.lose(format::kLostMemory);
  });
  for (const uint64_t value : values) {
    while (find({space, value}) != nullptr) drop({space, value}, cause, undo);
  }
}

}  // namespace gpumem::shim

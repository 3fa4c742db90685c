#include "shim/frameworks/jax_pool.h"

#include "shim/base/guest.h"
#include "shim/frameworks/jax_calls.h"
#include "shim/frameworks/jax_symbols.h"

namespace gpumem::shim {
namespace {

// An optional tsl::AllocatorStats, with room to spare. The destructor makes sure that one is built
// straight in the caller's memory, which is smaller, and never copied there.
struct Stats {
  uint64_t allocations, in_use, peak, largest_block, limit;
  uint64_t later[59];
  ~Stats() {}  // NOLINT(modernize-use-equals-default)
};

constinit struct {
  void* (*allocate)(void*, size_t, size_t, const void*);
  void (*deallocate)(void*, void*);
  size_t (*allocated_size)(const void*, const void*);
  Stats (*stats)(void*);
} original{};

// JAX frees on other threads than it allocates on. So that the ledger has the pool's own order, and
// with it the same peak, a call and its entry take a turn together. But an allocation may be
// waiting for a free. So a call goes ahead out of turn when it has waited for a while, and each
// such call halves the wait of the next: one turn holds the others up for twice kPatience at most.
class Turns {
 public:
  class Turn {
   public:
    explicit Turn(Turns& turns) : turns_(turns), is_mine_(turns.wait()) {
      if (is_mine_) {
        jumps_before_ = turns_.jumps_ended_;
      } else {
        ++turns_.jumps_begun_;
      }
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      if (is_mine_) {
        turns_.patience_ = kPatience;
        pthread_mutex_unlock(&turns_.mutex_);
      } else {
        ++turns_.jumps_ended_;
      }
    }

    // Whether no other call has overlapped it so far.
    bool is_alone() const { return is_mine_ && turns_.jumps_begun_ == jumps_before_; }

   private:
    Turns& turns_;
    bool is_mine_;
    uint64_t jumps_before_ = 0;
  };

 private:
  static constexpr uint64_t kSecond = 1'000'000'000;
  static constexpr uint64_t kPatience = kSecond / 20;

  bool wait() {
    if (pthread_mutex_trylock(&mutex_) == 0) return true;
    const uint64_t patience = patience_;
    const uint64_t end = read_clock(CLOCK_REALTIME) + patience;
    const timespec deadline{static_cast<time_t>(end / kSecond), static_cast<long>(end % kSecond)};
    if (pthread_mutex_timedlock(&mutex_, &deadline) == 0) return true;
    patience_ = patience / 2;
    return false;
  }

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  std::atomic<uint64_t> patience_ = kPatience;
  std::atomic<uint64_t> jumps_begun_ = 0;
  std::atomic<uint64_t> jumps_ended_ = 0;
};

struct Pool {
  std::atomic<const void*> allocator = nullptr;  // stored last
  Process* process = nullptr;
  format::Account device = 0;
  Turns turns;
  // Of the blocks that were entered. Under the process's lock.
  uint64_t in_use = 0;
  uint64_t peak = 0;
};

constinit Pool pools[format::kMaxDevices];
constinit thread_local void** asked_allocator = nullptr;

// Null in a forked child too.
Pool* pool_of(const void* allocator) {
  for (Pool& pool : pools) {
    if (pool.allocator == allocator) return pool.process == existing_process() ? &pool : nullptr;
  }
  return nullptr;
}

// Each block comes with JAX's own counters, so one that we missed shows at once.
void compare(Process& process, const Pool& pool, const Stats& theirs, bool was_alone) {
  if (was_alone && pool.in_use != theirs.in_use) {
    process.recorder.problem(
        "in_use differs from JAX's own count: a block was not seen, or lies in memory that is not "
        "a GPU's");
  } else if (theirs.peak > pool.peak) {
    // A free that went out of turn was entered too early.
    const uint64_t all = process.recorder.totals().counters(format::in_use_of(pool.device)).current;
    process.recorder.pool_bound(pool.device, all - std::min(all, pool.in_use) + theirs.peak);
  }
}

void give_up_on_managed(Process& process, Pool& pool) {
  pool.allocator = nullptr;
  process.recorder.finding(
      FindingKind::pool_unseen,
      "JAX's pool lies in managed memory, as under TF_FORCE_UNIFIED_MEMORY. So "
      "it counts as managed, and is in neither a device's peak nor in_use");
}

void* allocate(void* allocator, size_t alignment, size_t size, const void* attributes) {
  Pool* pool = size > 0 ? pool_of(allocator) : nullptr;
  if (pool == nullptr) return original.allocate(allocator, alignment, size, attributes);
  const Origin origin = origin_of_jax_block(*pool->process, pool->device, size, alignment);
  const Turns::Turn turn(pool->turns);
  void* block = original.allocate(allocator, alignment, size, attributes);
  // As its own counter has it: with what was too little to split off.
  const size_t taken = block != nullptr ? original.allocated_size(allocator, block) : 0;
  const Stats theirs = original.stats(allocator);
  with_lock(*pool->process, [&](Process& process) {
    if (block == nullptr) {
      process.recorder.name_pool(pool->device, format::Pool::jax);
      return process.recorder.pool_failure(pool->device, size, origin.caller);
    }
    process.ledger.attribute_to(origin);
    const auto answer = process.ledger.add_pool_block(key_of(block), taken, format::Pool::jax);
    if (answer == Ledger::Answer::not_on_a_device && pool->peak == 0)
      return give_up_on_managed(process, *pool);
    if (answer == Ledger::Answer::done) pool->peak = std::max(pool->peak, pool->in_use += taken);
    compare(process, *pool, theirs, turn.is_alone());
  });
  return block;
}

void deallocate(void* allocator, void* block) {
  Pool* pool = block != nullptr ? pool_of(allocator) : nullptr;
  if (pool == nullptr) return original.deallocate(allocator, block);
  const Turns::Turn turn(pool->turns);
  const size_t taken = original.allocated_size(allocator, block);
  // Before the real one: a thread that is out of turn may be given this address at once.
  with_lock(*pool->process, [&](Process& process) {
    if (process.ledger.remove_pool_block(key_of(block), format::Pool::jax) == Ledger::Answer::done)
      pool->in_use -= taken;
  });
  original.deallocate(allocator, block);
}

Stats stats(void* allocator) {
  if (asked_allocator != nullptr) *asked_allocator = allocator;
  return original.stats(allocator);
}

template <class Function>
bool replace(void** slot, Function*& theirs, Function* ours) {
  theirs = reinterpret_cast<Function*>(*slot);
  return Object::Import{"", slot, nullptr}.rebind(reinterpret_cast<void*>(ours));
}

}  // namespace

void hook_jax_allocator(const void* address_in_plugin) {
  const KeepThreadState keep_thread_state;
  const std::optional<AllocatorSlots> slots = find_allocator_slots(object_at(address_in_plugin));
  if (!slots) return;
  original.allocated_size =
      reinterpret_cast<decltype(original.allocated_size)>(*slots->allocated_size);
  // No pool is followed without the last.
  if (replace(slots->allocate, original.allocate, allocate) &&
      replace(slots->deallocate, original.deallocate, deallocate))
    replace(slots->stats, original.stats, stats);
}

JaxPoolFinder::JaxPoolFinder() { asked_allocator = &allocator_; }

JaxPoolFinder::~JaxPoolFinder() { asked_allocator = nullptr; }

bool JaxPoolFinder::follow(Process& process, format::Account device, uint64_t limit) const {
  if (allocator_ == nullptr) return false;
  const Stats theirs = original.stats(allocator_);
  Pool* pool = std::ranges::find_if(pools, [](const Pool& one) { return !one.allocator; });
  if (theirs.allocations != 0 || theirs.limit != limit || pool == std::end(pools)) return false;
  pool->process = &process;
  pool->device = device;
  pool->in_use = pool->peak = 0;
  pool->allocator = allocator_;
  return true;
}

void forget_jax_pools() {
  for (Pool& pool : pools) pool.allocator = nullptr;
}

}  // namespace gpumem::shim

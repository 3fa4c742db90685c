// The blocks that pools hand out, and the segments that they lie in. Pools may be stacked, and a
// byte is in use only when the topmost has handed it out.
#include "shim/ledger/ledger.h"

namespace gpumem::shim {

using format::Pool;
using format::Role;

namespace {

// These two are for ranges in the order of their starts. Null without memory.
template <class Range>
Range* add_in_order(Vec<Range>& all, const Range& added) {
  if (!all.push(added)) return nullptr;
  Range* place = std::ranges::upper_bound(all.begin(), &all.back(), added.start, {}, &Range::start);
  std::rotate(place, &all.back(), all.end());
  return place;
}

template <class Range>
Range* around(Vec<Range>& all, uint64_t address) {
  Range* after = std::ranges::upper_bound(all, address, {}, &Range::start);
  return after != all.begin() && address - after[-1].start < after[-1].size ? after - 1 : nullptr;
}

}  // namespace

Ledger::Segment* Ledger::find_unmapped(uint64_t address, uint64_t size) {
  Segment* found = std::ranges::find_if(unmapped_, [&](const Segment& segment) {
    return address - segment.start < segment.size || segment.start - address < size;
  });
  return found != unmapped_.end() ? found : nullptr;
}

// Makes the allocation or mapping around `address` a segment, if it is none yet.
Ledger::Answer Ledger::find_segment(uint64_t address, bool is_frameworks, Segment*& found,
                                    Pool pool) {
  found = around(segments_, address);
  if (found != nullptr) {
    found->is_frameworks |= is_frameworks;
    return Answer::done;
  }
  uint64_t start = 0;
  Entry* entry = entry_around(address, &start);
  Entry* holder = holder_of(entry);
  if (holder == nullptr || entry->size == 0) {
    found = is_frameworks ? find_unmapped(address, 1) : nullptr;
    return found != nullptr ? Answer::done : Answer::unknown;
  }
  Site site = recorder_.site(holder->site);
  if (!format::is_device(site.place.account)) return Answer::not_on_a_device;
  // A free that the driver refused has put back blocks that nothing has counted.
  const uint64_t blocks = entry->is_segment ? table(Space::pool_block).size() : 0;
  found =
      add_in_order(segments_, {start, entry->size, site.place.account, is_frameworks, {}, blocks});
  if (found == nullptr) {
    recorder_.lose(format::kLostMemory);
    return Answer::unknown;
  }
  entry->is_segment = true;
  // The maker marks it as a possible leak, even where the library is linked into the program.
  if (has_no_cache(pool) || has_no_cache(site.maker))
    site.maker = has_no_cache(pool) ? static_cast<format::Maker>(pool) : format::Maker::none;
  // It has one block, whose name is worth having among the leaks.
  if (pool == Pool::kokkos) site.caller.scope = origin_.caller.scope;
  if (std::exchange(site.role, Role::pool_segment) != Role::pool_segment)
    move(*holder, entry->backing != 0 ? entry->backing : start, site, start);
  return Answer::done;
}

// Then it is no leak, though its own pool has no cache.
void Ledger::keep_segment(uint64_t address) {
  const Segment* segment = around(segments_, address);
  Entry* entry = segment != nullptr ? find({Space::address, segment->start}) : nullptr;
  if (entry == nullptr || entry->site == format::SiteId::none) return;
  Site site = recorder_.site(entry->site);
  if (has_no_cache(std::exchange(site.maker, format::Maker::none)))
    move(*entry, segment->start, site, segment->start);
}

void Ledger::add_loan(const Loan& loan) {
  if (add_in_order(loans_, loan) == nullptr) recorder_.lose(format::kLostMemory);
}

void Ledger::lend(uint64_t address, Pool borrower) {
  const Entry* block = find({Space::pool_block, address});
  add_loan({address, block->size, block->pool, borrower});
  Undo never;
  release({Space::pool_block, address}, never);
  keep_segment(address);
}

// For a block within a segment that another pool has taken.
void Ledger::borrow(uint64_t address, Pool borrower) {
  if (Loan* loan = around(loans_, address);
      loan != nullptr && loan->borrower.value_or(borrower) == borrower) {
    loan->borrower = borrower;
    return;
  }
  std::optional<uint64_t> outer;
  table(Space::pool_block).for_each([&](uint64_t start, const Entry& block) {
    if (address - start < block.size && block.pool != borrower) outer = start;
  });
  if (outer) lend(*outer, borrower);
}

// A framework's pool that is destroyed does not report the blocks that it still had.
bool Ledger::end_loan(uint64_t address, Pool lender) {
  const auto here = std::ranges::equal_range(loans_, address, {}, &Loan::start);
  const Loan* found = std::ranges::find(here, lender, &Loan::lender);
  if (found == here.end()) return false;
  const Loan loan = *found;
  loans_.erase(found - loans_.begin());
  if (loan.borrower == Pool::custom) return true;
  Undo never;
  drop_all(Space::pool_block, Cause::program, never, [&](uint64_t start, const Entry& block) {
    return start - loan.start < loan.size && block.pool != Pool::custom;
  });
  return true;
}

Ledger::Answer Ledger::add_pool_block(uint64_t address, uint64_t size, Pool pool) {
  const bool is_for_a_pool = std::exchange(origin_.making, {}).is_for_a_pool;
  const Name name{Space::pool_block, address};
  const Entry* same = find(name);
  if (same != nullptr && same->pool == pool) return Answer::repeated;
  if (address + size < address) return Answer::unknown;
  // A block may span several mappings.
  Segment* segment = nullptr;
  uint64_t next = address;
  do {
    if (const Answer answer = find_segment(next, pool != Pool::custom, segment, pool);
        answer != Answer::done)
      return answer;
    ++segment->blocks;
    if (!segment->owner) segment->owner = pool;
    next = segment->start + segment->size;
  } while (next < address + size);
  recorder_.name_pool(segment->device, pool);
  if (same != nullptr) {
    lend(address, pool);
  } else if (segment->owner != pool) {
    borrow(address, pool);
  }
  if (is_for_a_pool) {
    add_loan({address, size, pool, {}});
    return Answer::done;
  }
  const Place place{format::in_use_of(segment->device), format::Kind::pool_block};
  Entry entry{.size = size, .pool = pool};
  give_origin(entry, place);
  if (entry.site != format::SiteId::none && insert(name, entry))
    record_allocation(entry, name, place);
  return Answer::done;
}

Ledger::Answer Ledger::remove_pool_block(uint64_t address, Pool pool) {
  if (!loans_.empty()) {
    const Entry* block = find({Space::pool_block, address});
    if ((block == nullptr || block->pool != pool) && end_loan(address, pool)) return Answer::done;
  }
  Undo undo;
  release({Space::pool_block, address}, undo);
  if (undo.empty()) return Answer::unknown;
  // These take a segment for nearly each block, so searching for blocks at each free would be slow.
  if (pool == Pool::cupy || has_no_cache(pool)) {
    if (Segment* segment = around(segments_, address); segment != nullptr && segment->blocks > 0)
      --segment->blocks;
  }
  return Answer::done;
}

// A pool that gives up a segment need not report each block in it first. But an inference server
// that goes to sleep unmaps its framework's segments, whose tensors live on.
[[gnu::noinline]] void Ledger::drop_segment(Name name, uint64_t size, Cause cause, Undo& undo) {
  const uint64_t start = name.value;
  const bool is_mapping = name.space == Space::mapping;
  if (const Segment* segment = around(segments_, start)) {
    const auto is_same = [&](const Segment& one) { return one.start == start && one.size >= size; };
    if (is_mapping && segment->is_frameworks && std::ranges::none_of(unmapped_, is_same) &&
        !unmapped_.push(*segment))
      recorder_.lose(format::kLostMemory);
    const bool is_empty = segment->blocks == 0;
    segments_.erase(segment - segments_.begin());
    if (is_empty) return;
  }
  const auto ended =
      std::ranges::remove_if(loans_, [&](const Loan& loan) { return loan.start - start < size; });
  loans_.truncate(loans_.size() - ended.size());
  drop_all(Space::pool_block, cause, undo, [&](uint64_t address, const Entry& block) {
    return address - start < size && !(is_mapping && block.pool != Pool::custom);
  });
}

}  // namespace gpumem::shim

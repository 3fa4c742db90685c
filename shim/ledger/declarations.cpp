// What the program says of its own blocks: that one is kept, what it holds, that a scope should
// have freed them all.
#include "shim/ledger/ledger.h"

namespace gpumem::shim {

using format::EventType;
using format::Role;

// The allocation or mapping that an address lies in. Slow unless that is its start.
Ledger::Entry* Ledger::entry_around(uint64_t address, uint64_t* start) {
  *start = address;
  for (const Space space : {Space::address, Space::mapping}) {
    if (Entry* entry = find({space, address})) return entry;
  }
  Entry* found = nullptr;
  for (const Space space : {Space::address, Space::mapping}) {
    table(space).for_each([&](uint64_t first, Entry& entry) {
      if (address - first >= entry.size) return;
      found = &entry;
      *start = first;
    });
  }
  return found;
}

void Ledger::move(Entry& entry, uint64_t name, const Site& site, uint64_t start) {
  const format::SiteId twin = recorder_.site(site);
  if (twin == format::SiteId::none) return;
  recorder_.note(EventType::move_out, std::exchange(entry.site, twin), entry.size, name);
  recorder_.note(EventType::move_in, twin, entry.size,
                 site.role == Role::pool_segment ? start : name);
  tidied_ -= std::exchange(entry.tidy, 0) != 0 ? 1 : 0;
}

void Ledger::give_role(Entry& entry, uint64_t name, Role role, uint64_t start) {
  Site site = recorder_.site(entry.site);
  if (std::exchange(site.role, role) < role) move(entry, name, site, start);
}

// What the program means by a pointer or a handle: a pool's block before the segment around it.
Ledger::Entry* Ledger::entry_for(uint64_t pointer, uint64_t* start) {
  Entry* entry = nullptr;
  for (const Space space : {Space::pool_block, Space::address, Space::array, Space::handle}) {
    if (entry == nullptr) entry = find({space, pointer});
  }
  *start = pointer;
  if (entry == nullptr) {
    table(Space::pool_block).for_each([&](uint64_t first, Entry& block) {
      if (pointer - first >= block.size) return;
      entry = &block;
      *start = first;
    });
  }
  return entry != nullptr ? entry : entry_around(pointer, start);
}

Ledger::Answer Ledger::label(uint64_t pointer, format::MemoryType type) {
  uint64_t start = 0;
  Entry* entry = entry_for(pointer, &start);
  const Entry* holder = holder_of(entry);
  if (holder == nullptr) return Answer::unknown;
  const format::Account account = recorder_.site(holder->site).place.account;
  if (!format::is_device(format::device_of(account))) return Answer::not_on_a_device;
  recorder_.remark(EventType::label, format::LayerId::none,
                   format::label_number(type, format::is_in_use(account)),
                   entry->backing != 0 ? entry->backing : start);
  return Answer::done;
}

Ledger::Answer Ledger::keep(uint64_t pointer) {
  uint64_t start = 0;
  Entry* entry = entry_for(pointer, &start);
  Entry* holder = holder_of(entry);
  if (holder == nullptr) return Answer::unknown;
  give_role(*holder, entry->backing != 0 ? entry->backing : start, Role::kept, start);
  keep_segment(start);
  return Answer::done;
}

format::Holding Ledger::end_tidy(uint32_t tidy, format::ScopeId scope, uint32_t outer) {
  format::Holding left;
  for (FlatMap<Entry>& entries : tables_) {
    if (tidied_ == 0 || tidy == 0) break;
    entries.for_each([&](uint64_t, Entry& entry) {
      if (entry.tidy != tidy) return;
      left += {entry.size, 1};
      entry.tidy = outer;
      tidied_ -= outer == 0 ? 1 : 0;
      if (std::exchange(entry.left_untidy, true)) return;
      recorder_.note(EventType::untidy, entry.site, entry.size, static_cast<uint32_t>(scope));
    });
  }
  return left;
}

}  // namespace gpumem::shim

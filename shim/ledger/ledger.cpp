#include "shim/ledger/ledger.h"

namespace gpumem::shim {

using format::EventType;
using format::SiteId;

bool Ledger::insert(Name name, const Entry& entry) {
  auto [slot, added] = table(name.space).emplace(name.value);
  if (slot != nullptr && !added) {
    recorder_.problem("the driver reused the address or handle of a block whose free was not seen");
    slot->references = 1;
    Undo never;
    drop(name, Cause::program, never);
    slot = table(name.space).emplace(name.value).first;
  }
  if (slot == nullptr) {
    recorder_.lose(format::kLostMemory);
    return false;
  }
  *slot = entry;
  tidied_ += entry.tidy != 0 ? 1 : 0;
  return true;
}

void Ledger::record_allocation(const Entry& entry, Name name, Place place) {
  recorder_.record(EventType::allocation, entry.site, entry.size, name.value);
  if ((name.space == Space::address || name.space == Space::pool_block) &&
      format::is_device(format::device_of(place.account))) {
    constexpr auto relaxed = std::memory_order_relaxed;
    if (name.value < lowest_.load(relaxed)) lowest_.store(name.value, relaxed);
    if (name.value + entry.size > highest_.load(relaxed))
      highest_.store(name.value + entry.size, relaxed);
  }
  if (!recorder_.logs_placement() || format::is_in_use(place.account)) return;
  const bool has_place = format::is_device(place.account) || place.account == format::kHost;
  recorder_.place({.operation = format::Operation::allocation,
                   .device = has_place ? place.account : origin_.device,
                   .what = static_cast<uint32_t>(
                       place.account == format::kManaged ? format::Kind::managed : place.kind),
                   .bytes = entry.size});
}

void Ledger::give_origin(Entry& entry, Place place) {
  const bool is_kept = origin_.making.keeps(place.account);
  entry.site =
      recorder_.site({place, origin_.caller, is_kept ? format::Role::kept : format::Role::plain,
                      origin_.making.maker});
  entry.tidy = is_kept || entry.site == SiteId::none ? 0 : origin_.tidy;
}

void Ledger::allocate(Name name, uint64_t size, Place place, ContextId context) {
  Entry entry{.size = size, .context = context};
  give_origin(entry, place);
  if (entry.site != SiteId::none && insert(name, entry)) record_allocation(entry, name, place);
}

void Ledger::fail(uint64_t size, Place place) {
  const SiteId site = recorder_.site({place, origin_.caller});
  if (site != SiteId::none) recorder_.record(EventType::failure, site, size, 0);
  recorder_.look_around();
}

std::optional<format::Account> Ledger::account_of(Name name) {
  const Entry* entry = holder_of(find(name));
  return entry != nullptr ? std::optional(recorder_.site(entry->site).place.account) : std::nullopt;
}

// The entry that holds this one's bytes, if there is one.
Ledger::Entry* Ledger::holder_of(Entry* entry) {
  if (entry != nullptr && entry->backing != 0) entry = find({Space::backing, entry->backing});
  return entry != nullptr && entry->site != SiteId::none ? entry : nullptr;
}

void Ledger::import_address(uint64_t address, uint64_t size, ContextId context) {
  Entry* open = find({Space::address, address});
  if (open != nullptr && open->site != SiteId::none &&
      recorder_.totals().site(open->site).account == format::kImported) {
    ++open->references;
  } else {
    allocate({Space::address, address}, size, kImportedPlace, context);
  }
}

uint32_t Ledger::add_backing() {
  do ++last_backing_;
  while (last_backing_ == 0 || find({Space::backing, last_backing_}) != nullptr);
  return insert({Space::backing, last_backing_}, {.references = 0}) ? last_backing_ : 0;
}

void Ledger::charge(Entry& entry, Name name, uint64_t size, Place place) {
  entry.size = size;
  give_origin(entry, place);
  if (entry.site == SiteId::none) return;
  tidied_ += entry.tidy != 0 ? 1 : 0;
  record_allocation(entry, name, place);
}

// Enters a name that keeps entry.backing alive.
bool Ledger::refer(Name name, Entry entry) {
  if (Entry* backing = find({Space::backing, entry.backing})) ++backing->references;
  return insert(name, entry);
}

void Ledger::allocate_shared(Name name, uint64_t size, Place place, ContextId context) {
  const Name backing{Space::backing, add_backing()};
  refer(name, {.context = context, .backing = static_cast<uint32_t>(backing.value)});
  if (Entry* entry = find(backing)) charge(*entry, backing, size, place);
}

void Ledger::import_handle(uint64_t handle) {
  if (Entry* known = find({Space::handle, handle})) {
    ++known->references;
  } else {
    refer({Space::handle, handle}, {.backing = add_backing()});
  }
}

void Ledger::derive(Name name, Name parent, ContextId context) {
  const Entry* entry = find(parent);
  refer(name, {.context = context, .backing = entry != nullptr ? entry->backing : 0});
}

void Ledger::map(uint64_t address, uint64_t size, uint64_t handle) {
  const Entry* known = find({Space::handle, handle});
  const uint32_t id = known != nullptr ? known->backing : 0;
  refer({Space::mapping, address}, {.size = size, .backing = id});
  Entry* backing = find({Space::backing, id});
  if (backing != nullptr && backing->site == SiteId::none) {
    charge(*backing, {Space::backing, id}, size, kImportedPlace);
  }
  if (find_unmapped(address, size) != nullptr) pool_device(address);
}

void Ledger::retain(uint64_t handle, uint64_t address) {
  if (Entry* known = find({Space::handle, handle})) {
    ++known->references;
    return;
  }
  const Entry* mapping = find({Space::mapping, address});
  if (mapping == nullptr) {
    table(Space::mapping).for_each([&](uint64_t start, const Entry& entry) {
      if (address - start < entry.size) mapping = &entry;
    });
  }
  if (mapping != nullptr) refer({Space::handle, handle}, {.backing = mapping->backing});
}

void Ledger::mark_held_elsewhere(uint64_t handle) {
  if (const Entry* entry = find({Space::handle, handle})) held_elsewhere_.set(entry->backing, true);
}

void Ledger::launch_graph(std::span<const GraphStep> steps, bool auto_free) {
  const auto free = [&](const GraphStep& step) {
    Undo never;
    release({Space::address, step.address}, never);
  };
  for (const GraphStep& step : steps) {
    if (auto_free && !step.is_free) free(step);
  }
  for (const GraphStep& step : steps) {
    if (step.is_free) {
      free(step);
    } else {
      allocate({Space::address, step.address}, step.size, step.place, ContextId::none);
    }
  }
}

void Ledger::fail_graph(std::span<const GraphStep> steps) {
  const auto first = std::ranges::find(steps, false, &GraphStep::is_free);
  uint64_t size = 0;
  for (const GraphStep& step : steps) size += step.size;
  if (first != steps.end()) fail(size, first->place);
}

void Ledger::remember(Undo& undo, Name name, const Entry& entry, EventType restore) {
  if (undo.has_first_ && !undo.rest_.push({})) return recorder_.lose(format::kLostMemory);
  // Field by field: building a whole Step and copying it stalls on store forwarding.
  Undo::Step& step = std::exchange(undo.has_first_, true) ? undo.rest_.back() : undo.first_;
  step.name.space = name.space;
  step.name.value = name.value;
  step.entry = entry;
  step.restore = restore;
}

void Ledger::drop(Name name, Cause cause, Undo& undo) {
  Entry* found = find(name);
  if (found == nullptr) return;
  const Entry entry = *found;
  const bool teardown = cause == Cause::teardown;
  remember(undo, name, *found, teardown ? EventType::restore_teardown : EventType::restore);
  if (--found->references > 0) return;

  table(name.space).erase(found);
  tidied_ -= entry.tidy != 0 ? 1 : 0;
  if (entry.is_segment) drop_segment(name, entry.size, cause, undo);
  if (entry.site != SiteId::none) {
    recorder_.record(teardown ? EventType::teardown : EventType::free, entry.site, entry.size,
                     name.value);
  }
  if (entry.backing != 0) drop({Space::backing, entry.backing}, cause, undo);
  if (name.space == Space::backing && held_elsewhere_.find(name.value) != nullptr) {
    held_elsewhere_.erase(name.value);
    recorder_.finding(FindingKind::held_elsewhere,
                      "memory that was exported, or mapped into a sparse array, counts as freed "
                      "once its handles and mappings are gone; the driver may have kept it longer");
  }
}

void Ledger::release(Name name, Undo& undo) { drop(name, Cause::program, undo); }

void Ledger::free_addresses(uint64_t address, uint64_t size) {
  const auto gone = std::ranges::remove_if(
      unmapped_, [&](const Segment& segment) { return segment.start - address < size; });
  unmapped_.truncate(unmapped_.size() - gone.size());
}

void Ledger::unmap(uint64_t address, uint64_t size, Undo& undo) {
  uint64_t done = 0;
  while (done < size) {
    const Entry* mapping = find({Space::mapping, address + done});
    if (mapping == nullptr) break;
    const uint64_t next = done + mapping->size;
    drop({Space::mapping, address + done}, Cause::program, undo);
    done = next;
  }
  if (done >= size) return;
  // The range has a hole, so its mappings have to be searched for.
  drop_all(Space::mapping, Cause::program, undo,
           [&](uint64_t start, const Entry&) { return start - address < size; });
}

void Ledger::tear_down(ContextId context, Undo& undo) {
  for (const Space space : {Space::address, Space::array, Space::external}) {
    drop_all(space, Cause::teardown, undo,
             [&](uint64_t, const Entry& entry) { return entry.context == context; });
  }
}

void Ledger::restore(const Undo::Step& step) {
  if (Entry* entry = find(step.name)) {
    ++entry->references;
    return;
  }
  Entry entry = step.entry;
  entry.references = 1;
  if (insert(step.name, entry) && entry.site != SiteId::none) {
    recorder_.record(step.restore, entry.site, entry.size, step.name.value);
  }
}

void Ledger::restore(const Undo& undo) {
  for (size_t index = undo.rest_.size(); index-- > 0;) restore(undo.rest_[index]);
  if (undo.has_first_) restore(undo.first_);
}

}  // namespace gpumem::shim

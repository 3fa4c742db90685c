#include "shim/scopes/scopes.h"

#include "shim/scopes/scope_name.h"

namespace gpumem::shim {

using format::EventType;
using format::ScopeId;
using format::StepRank;
using Api = ScopeOwner::Api;

namespace {

constexpr size_t kDeepest = 128;
constexpr size_t kLongestName = 1024;

}  // namespace

// There is always room for what --steps may have to count.
bool Scopes::has_room_for(std::string_view name, ScopeOwner owner) {
  const bool may_be_the_step = step_scope_.empty() ? !has_own_step_ && is_named_like_a_step(name)
                                                   : step_scope_.find(name) != name.npos;
  return owner.api == Api::framework || may_be_the_step || recorder_.has_room_for_names();
}

// Nothing for a new name once there is no room for a new scope.
std::optional<uint32_t> Scopes::intern(std::string_view name, ScopeOwner owner) {
  name = {name.data(), std::min(name.size(), kLongestName)};
  if (const size_t length = length_before_count(name); length < name.size()) {
    scratch_.truncate(0);
    if (scratch_.append({name.data(), length}) && scratch_.push('N')) name = view(scratch_);
  }
  if (const auto known = names_.find(name)) return known;
  if (scopes_.size() >= kMostScopes || !has_room_for(name, owner)) return std::nullopt;
  const auto interned = names_.intern(name);
  return interned ? std::optional(interned->id) : std::nullopt;
}

bool Scopes::has_path(ScopeId parent, uint32_t name, std::string_view path) const {
  if (!path.ends_with(names_[name])) return false;
  path.remove_suffix(names_[name].size());
  if (path.empty()) return true;
  if (parent == ScopeId::none || !path.ends_with('/')) return false;
  path.remove_suffix(1);
  const Scope& outer = scopes_[index_of(parent)];
  return has_path(outer.parent, outer.name, path);
}

StepRank Scopes::rank(ScopeId parent, const OpenScope& entry) const {
  if (!step_scope_.empty()) {
    return has_path(parent, entry.name, step_scope_) ? StepRank::chosen : StepRank::never;
  }
  const std::string_view name = names_[entry.name];
  if (!entry.may_be_step) return StepRank::never;
  if (entry.owner.api == Api::framework) return StepRank::inferred;
  if (parent == ScopeId::none) {
    if (is_named_like_a_step(name)) return StepRank::named_so;
    return is_named_like_a_chore(name) ? StepRank::chore : StepRank::top_level;
  }
  for (ScopeId outer = parent; outer != ScopeId::none; outer = scopes_[index_of(outer)].parent) {
    const Scope& scope = scopes_[index_of(outer)];
    if (is_named_like_a_step(names_[scope.name]) || scope.rank == StepRank::chore)
      return StepRank::never;
  }
  return is_named_like_a_step(name) ? StepRank::nested : StepRank::never;
}

// None if there is no room for it.
ScopeId Scopes::find(ScopeId parent, const OpenScope& entry) {
  const bool is_inferred = entry.owner.api == Api::framework;
  const uint64_t key =
      uint64_t{entry.name} << 32 | static_cast<uint32_t>(parent) << 1 | (is_inferred ? 1 : 0);
  if (const ScopeId* known = ids_.find(key)) return *known;
  if (!has_room_for(entry.name != UINT32_MAX ? names_[entry.name] : "?", entry.owner))
    return ScopeId::none;
  if (entry.name == UINT32_MAX || scopes_.size() >= kMostScopes) {
    recorder_.finding("too_many_scopes",
                      "it has more than 16,384 different scopes; the rest count as part of the "
                      "scope around them");
    return ScopeId::none;
  }
  if (!scopes_.push({parent, entry.name, rank(parent, entry)})) return ScopeId::none;
  if (!recorder_.add_scope(parent, names_[entry.name], scopes_.back().rank, is_inferred)) {
    scopes_.truncate(scopes_.size() - 1);
    return ScopeId::none;
  }
  has_own_step_ |= !is_inferred && scopes_.back().rank > StepRank::chore;
  const auto id = static_cast<ScopeId>(scopes_.size());
  ids_.set(key, id);
  return id;
}

ScopeId Scopes::label_within(ScopeId parent, const OpenScope& entry) {
  // Ranges of one name that overlap, such as requests in flight, lie side by side.
  const bool sibling = entry.owner.api == Api::nvtx_range && parent != ScopeId::none &&
                       scopes_[index_of(parent)].name == entry.name;
  return sibling ? parent : find(parent, entry);
}

// For --steps, which has to choose before the run is over.
bool Scopes::counts_as_step(const ScopeStack& stack, ScopeId scope) const {
  const StepRank rank = scopes_[index_of(scope)].rank;
  if (rank == StepRank::inferred) return !has_own_step_;
  if (rank > StepRank::top_level) return true;
  if (rank < StepRank::nested || named_steps_open_ > 0 || named_step_repeats_) return false;
  if (rank == StepRank::top_level) return stack.uses_cuda;
  while (scopes_[index_of(scope)].parent != ScopeId::none) scope = scopes_[index_of(scope)].parent;
  return recorder_.totals().scopes().calls(scope).begun == 1;
}

void Scopes::finish_steps(ScopeId scope) {
  if (!std::exchange(steps_done_, true))
    recorder_.describe(format::RecordType::step, format::Encoder().number(index_of(scope)));
}

Scopes::Opening Scopes::open(ScopeStack& stack, ScopeOwner owner, std::string_view name,
                             bool may_be_step) {
  OpenScope entry{
      owner,       intern(name, owner).value_or(UINT32_MAX), may_be_step, 0, {}, stack.label(),
      stack.tidy()};
  if (stack.too_deep > 0 || stack.open.size() == kDeepest || !stack.open.push(entry)) {
    recorder_.finding("unbalanced_scopes",
                      "more than 128 scopes were open on one thread, so some may never be closed; "
                      "the deeper ones are not counted");
    if (owner.api != Api::nvtx_range) ++stack.too_deep;
    return Opening::too_deep;
  }
  if (owner.api == Api::tidy) entry.tidy = last_tidy_ = last_tidy_ % UINT32_MAX + 1;
  entry.scope = label_within(entry.label, entry);

  if (entry.scope != ScopeId::none) {
    const uint64_t call = recorder_.totals().scopes().calls(entry.scope).begun + 1;
    if (counts_as_step(stack, entry.scope)) {
      if (steps_wanted_ != 0 && call > steps_wanted_) {
        stack.open.truncate(stack.open.size() - 1);
        finish_steps(entry.scope);
        return Opening::held_back;
      }
      recorder_.live().steps_begun.store(call, std::memory_order_relaxed);
    }
    if (scopes_[index_of(entry.scope)].rank == StepRank::named_so) {
      ++named_steps_open_;
      named_step_repeats_ |= call > 1;
    }
    recorder_.note(EventType::scope_open, entry.scope);
    entry.opened_at = recorder_.totals().events();
    entry.label = entry.scope;
  }
  stack.open.back() = entry;
  if (owner.api == Api::nvtx_range) ranges_.set(owner.number, &stack);
  return Opening::opened;
}

OpenScope Scopes::close_at(ScopeStack& stack, size_t position) {
  const OpenScope entry = stack.open[position];
  if (entry.opened_at != 0) {
    const uint64_t ended = recorder_.totals().scopes().calls(entry.scope).ended + 1;
    recorder_.note(EventType::scope_close, entry.scope,
                   recorder_.totals().events() + 1 - entry.opened_at, ended);
    const StepRank rank = scopes_[index_of(entry.scope)].rank;
    if (rank == StepRank::named_so) --named_steps_open_;
    // Any other scope shows that it is a step, and a whole one, only by beginning again.
    if (ended == steps_wanted_ && rank != StepRank::top_level && counts_as_step(stack, entry.scope))
      finish_steps(entry.scope);
  }
  stack.open.erase(position);
  if (&stack == &orphans_) return entry;

  for (size_t index = position; index < stack.open.size(); ++index) {
    const OpenScope outer = index > 0 ? stack.open[index - 1] : OpenScope{};
    OpenScope& inner = stack.open[index];
    const ScopeId label = label_within(outer.label, inner);
    inner.label = label != ScopeId::none ? label : outer.label;
    if (inner.owner.api != Api::tidy) inner.tidy = outer.tidy;
  }
  return entry;
}

std::optional<OpenScope> Scopes::close(ScopeStack& stack, ScopeOwner owner) {
  if (stack.too_deep > 0 && owner.api != Api::nvtx_range) {
    --stack.too_deep;
    return OpenScope{};
  }
  for (size_t position = stack.open.size(); position-- > 0;) {
    if (stack.open[position].owner == owner) return close_at(stack, position);
  }
  recorder_.finding("unbalanced_scopes", "a scope was closed that was not open on that thread");
  return std::nullopt;
}

void Scopes::close_range(uint64_t id) {
  ScopeStack* const* stack = ranges_.find(id);
  if (stack == nullptr) return;
  close(**stack, {Api::nvtx_range, id});
  ranges_.erase(id);
}

void Scopes::end_thread(ScopeStack& stack) {
  stack.too_deep = 0;
  stack.uses_cuda = false;
  while (!stack.open.empty()) {
    const OpenScope& entry = stack.open.back();
    if (entry.owner.api != Api::nvtx_range) {
      recorder_.finding("unbalanced_scopes", "a thread ended with scopes still open");
      close_at(stack, stack.open.size() - 1);
      continue;
    }
    ranges_.erase(entry.owner.number);
    if (orphans_.open.push(entry)) ranges_.set(entry.owner.number, &orphans_);
    stack.open.truncate(stack.open.size() - 1);
  }
}

}  // namespace gpumem::shim

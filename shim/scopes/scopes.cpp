#include "shim/scopes/scopes.h"

#include "gpumem/format/scope_words.h"
#include "shim/scopes/scope_name.h"

namespace gpumem::shim {

using format::EventType;
using format::ScopeId;
using format::StepRank;
using Api = ScopeOwner::Api;

namespace {

constexpr size_t kDeepest = 128;
constexpr size_t kLongestName = 1024;
constexpr uint64_t kPatienceInNanoseconds = 30'000'000'000;
constexpr uint64_t kPatienceInCalls = 1'000'000;

// Those whose claim depends on what else the process does.
bool is_contested(StepRank rank) {
  return rank == StepRank::top_level || rank == StepRank::in_domain ||
         rank == StepRank::named_in_domain;
}

}  // namespace

// There is always room for what --steps may have to count.
bool Scopes::has_room_for(std::string_view name, ScopeOwner owner) {
  const bool may_be_the_step = step_scope_.empty() ? !has_named_step_ && is_named_like_a_step(name)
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
  if (entry.kind == ScopeKind::no_step) return StepRank::never;
  if (entry.owner.api == Api::framework) return StepRank::inferred;
  const bool in_domain = entry.kind == ScopeKind::in_domain;
  if (parent == ScopeId::none) {
    if (format::is_named_like_a_chore(name)) return StepRank::chore;
    if (in_domain)
      return is_named_like_a_step(name) ? StepRank::named_in_domain : StepRank::in_domain;
    return is_named_like_a_step(name) ? StepRank::named_so : StepRank::top_level;
  }
  for (ScopeId outer = parent; outer != ScopeId::none; outer = scopes_[index_of(outer)].parent) {
    const Scope& scope = scopes_[index_of(outer)];
    if (is_named_like_a_step(names_[scope.name]) || scope.rank == StepRank::chore)
      return StepRank::never;
  }
  if (!is_named_like_a_step(name)) return StepRank::never;
  return in_domain ? StepRank::named_in_domain : StepRank::nested;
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
    recorder_.finding(FindingKind::too_many_scopes,
                      "it has more than 16,384 different scopes; the rest count as part of the "
                      "scope around them");
    return ScopeId::none;
  }
  if (!scopes_.push({parent, entry.name, rank(parent, entry)})) return ScopeId::none;
  if (!recorder_.add_scope(parent, names_[entry.name], scopes_.back().rank, is_inferred)) {
    scopes_.truncate(scopes_.size() - 1);
    return ScopeId::none;
  }
  has_named_step_ |=
      scopes_.back().rank == StepRank::named_so || scopes_.back().rank == StepRank::nested;
  const auto id = static_cast<ScopeId>(scopes_.size());
  ids_.set(key, id);
  return id;
}

ScopeId Scopes::name_block(ScopeId parent, std::string_view name) {
  // The program's own scopes keep most of the room.
  const bool is_full = block_names_.size() >= kMostScopes / 4;
  const std::optional<uint32_t> number = is_full ? names_.find(name) : intern(name, {Api::scope});
  if (!number) return parent;
  const uint64_t key = uint64_t{*number} << 32 | static_cast<uint32_t>(parent);
  if (const ScopeId* known = block_names_.find(key)) return *known;
  if (is_full || scopes_.size() >= kMostScopes || !recorder_.has_room_for_names() ||
      !scopes_.push({parent, *number, StepRank::never}))
    return parent;
  if (!recorder_.add_scope(parent, names_[*number], StepRank::never, false)) {
    scopes_.truncate(scopes_.size() - 1);
    return parent;
  }
  const auto id = static_cast<ScopeId>(scopes_.size());
  block_names_.set(key, id);
  return id;
}

ScopeId Scopes::label_within(ScopeId parent, const OpenScope& entry) {
  // Ranges of one name that overlap, such as requests in flight, lie side by side.
  const bool sibling = entry.owner.api == Api::nvtx_range && parent != ScopeId::none &&
                       scopes_[index_of(parent)].name == entry.name;
  return sibling ? parent : find(parent, entry);
}

bool Scopes::wraps_model_calls(ScopeId scope) const {
  return 2 * scopes_[index_of(scope)].model_calls > calls_begun(scope);
}

// A range around inference, such as a request, is the step. But its first call may be all of main.
void Scopes::note_model_call(ScopeStack& stack) {
  has_pytorch_ = true;
  ++model_calls_;
  latest_model_call_ = Counts::yes;
  for (OpenScope& entry : stack.open) {
    if (entry.opened_at == 0 || !is_contested(scopes_[index_of(entry.scope)].rank)) continue;
    if (!std::exchange(entry.holds_model_call, true)) ++scopes_[index_of(entry.scope)].model_calls;
    if (!wraps_model_calls(entry.scope)) continue;
    latest_model_call_ = std::min(latest_model_call_,
                                  calls_begun(entry.scope) > 1 ? Counts::no : Counts::doubtfully);
  }
}

void Scopes::note_backward() {
  if (!std::exchange(has_trained_, true)) untrained_steps_ = model_calls_ - 1;
  trained_steps_ += std::exchange(last_trained_, model_calls_) != model_calls_ ? 1 : 0;
}

// For --steps, which has to choose before the run is over.
Scopes::Counts Scopes::counts_as_step(const ScopeStack& stack, ScopeId scope) const {
  const Scope& own = scopes_[index_of(scope)];
  if (generates_ && !has_trained_ && own.rank != StepRank::chosen) return Counts::no;
  if (own.rank == StepRank::chosen || own.rank == StepRank::named_so) return Counts::yes;
  if (own.rank == StepRank::named_in_domain && !has_pytorch_ && own.parent == ScopeId::none)
    return has_named_step_ ? Counts::no : Counts::yes;
  if (own.rank < StepRank::nested || named_steps_open_ > 0 || named_step_repeats_)
    return Counts::no;
  if (own.rank == StepRank::inferred) {
    if (has_trained_) return Counts::yes;
    return has_optimizer_ ? Counts::doubtfully : latest_model_call_;
  }
  if (own.parent == ScopeId::none) return stack.uses_cuda ? counts_as_range(scope) : Counts::no;
  ScopeId outermost = scope;
  while (scopes_[index_of(outermost)].parent != ScopeId::none)
    outermost = scopes_[index_of(outermost)].parent;
  if (calls_begun(outermost) > 1) return Counts::no;
  return own.rank == StepRank::nested ? Counts::yes : counts_as_range(scope);
}

// With PyTorch loaded, a loop that calls no model may only be preparing for one that does.
Scopes::Counts Scopes::counts_as_range(ScopeId scope) const {
  if (!has_pytorch_)
    return scopes_[index_of(scope)].rank == StepRank::in_domain ? Counts::doubtfully : Counts::yes;
  if (has_trained_ || has_optimizer_) return Counts::no;
  if (wraps_model_calls(scope)) return Counts::yes;
  return model_calls_ > 1 ? Counts::no : Counts::doubtfully;
}

// What a model does before it is trained, such as a first validation, is not counted.
uint64_t Scopes::step_number(ScopeId scope, uint64_t call) const {
  const bool is_inferred = scopes_[index_of(scope)].rank == StepRank::inferred;
  if (is_inferred && generates_) return trained_steps_;
  return call - (is_inferred ? std::min(call, untrained_steps_) : 0);
}

bool Scopes::is_out_of_patience() {
  const uint64_t now = read_clock(CLOCK_MONOTONIC);
  if (doubtful_calls_++ == 0) doubtful_since_ = now;
  return doubtful_calls_ > kPatienceInCalls || now - doubtful_since_ > kPatienceInNanoseconds;
}

// False if its next call would be a step too many.
bool Scopes::may_begin(const ScopeStack& stack, ScopeId scope) {
  const Counts counts = counts_as_step(stack, scope);
  const uint64_t number = step_number(scope, calls_begun(scope) + 1);
  const bool is_extra = steps_wanted_ != 0 && number > steps_wanted_;
  if (counts == Counts::yes) {
    doubtful_calls_ = 0;
    if (!is_extra) recorder_.live().steps_begun.store(number, std::memory_order_relaxed);
    return !is_extra;
  }
  if (counts == Counts::no || !is_extra || !is_out_of_patience()) return true;
  const std::string_view name = names_[scopes_[index_of(scope)].name];
  recorder_.finding(
      FindingKind::doubtful_steps,
      Text::format("--steps took the scope %.*s for the step, since nothing better came, but that "
                   "may be a library's or only prepare the work; name the step with --step-scope",
                   static_cast<int>(name.size()), name.data())
          .view());
  return false;
}

void Scopes::finish_steps(ScopeId scope) {
  if (!std::exchange(steps_done_, true))
    recorder_.append(format::record::Step{static_cast<uint32_t>(index_of(scope))});
}

Scopes::Opening Scopes::open(ScopeStack& stack, ScopeOwner owner, std::string_view name,
                             ScopeKind kind) {
  OpenScope entry{owner,       intern(name, owner).value_or(UINT32_MAX), kind, 0, {}, stack.label(),
                  stack.tidy()};
  if (stack.too_deep > 0 || stack.open.size() == kDeepest || !stack.open.push(entry)) {
    recorder_.finding(FindingKind::unbalanced_scopes,
                      "more than 128 scopes were open on one thread, so some may never be closed; "
                      "the deeper ones are not counted");
    if (owner.api != Api::nvtx_range) ++stack.too_deep;
    return Opening::too_deep;
  }
  if (owner.api == Api::tidy) entry.tidy = last_tidy_ = last_tidy_ % UINT32_MAX + 1;
  entry.scope = label_within(entry.label, entry);

  if (entry.scope != ScopeId::none) {
    Scope& scope = scopes_[index_of(entry.scope)];
    if (steps_wanted_ != 0 && !has_pytorch_ && is_contested(scope.rank) &&
        !std::exchange(scope.has_asked, true)) {
      stack.open.truncate(stack.open.size() - 1);
      return Opening::asks_for_pytorch;
    }
    if (!may_begin(stack, entry.scope)) {
      stack.open.truncate(stack.open.size() - 1);
      finish_steps(entry.scope);
      return Opening::held_back;
    }
    entry.is_named_step = scope.rank == StepRank::named_so ||
                          (scope.rank == StepRank::named_in_domain &&
                           scope.parent == ScopeId::none && scope.has_asked && !has_pytorch_);
    if (entry.is_named_step) {
      ++named_steps_open_;
      named_step_repeats_ |= calls_begun(entry.scope) > 0;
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
    if (entry.is_named_step) --named_steps_open_;
    // Any other scope shows that it is a step, and a whole one, only by beginning again.
    if (steps_wanted_ != 0 && step_number(entry.scope, ended) == steps_wanted_ &&
        rank != StepRank::top_level && counts_as_step(stack, entry.scope) == Counts::yes)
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
  recorder_.finding(FindingKind::unbalanced_scopes,
                    "a scope was closed that was not open on that thread");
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
      recorder_.finding(FindingKind::unbalanced_scopes, "a thread ended with scopes still open");
      close_at(stack, stack.open.size() - 1);
      continue;
    }
    ranges_.erase(entry.owner.number);
    if (orphans_.open.push(entry)) ranges_.set(entry.owner.number, &orphans_);
    stack.open.truncate(stack.open.size() - 1);
  }
}

}  // namespace gpumem::shim

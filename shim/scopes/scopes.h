// The scopes that are open on each thread, and the steps that they make. Callers hold the
// process's lock.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

#include "shim/base/interner.h"
#include "shim/record/recorder.h"

namespace gpumem::shim {

// A scope is closed by its own kind of call, so each of these has a stack within the thread's.
struct ScopeOwner {
  enum class Api : uint8_t { scope, tidy, nvtx_push, nvtx_range, framework };
  Api api;
  uint64_t number = 0;  // an NVTX domain, or a range's id

  bool operator==(const ScopeOwner&) const = default;
};

struct OpenScope {
  ScopeOwner owner;
  uint32_t name;
  bool may_be_step;
  uint64_t opened_at;     // the number of its event; 0 if it is not recorded
  format::ScopeId scope;  // as it was opened
  format::ScopeId label;  // of allocations: differs once a scope around it has closed
  uint32_t tidy;          // its own number, or that of the innermost tidy scope around it, or 0
};

struct ScopeStack {
  Vec<OpenScope> open;
  uint64_t too_deep = 0;                // further ones, which are only counted
  std::atomic<bool> uses_cuda = false;  // its thread has; set without the lock

  format::ScopeId label() const {
    return open.empty() ? format::ScopeId::none : open.end()[-1].label;
  }
  uint32_t tidy() const { return open.empty() ? 0 : open.end()[-1].tidy; }
};

class Scopes {
 public:
  explicit Scopes(Recorder& recorder) : recorder_(recorder) {}

  // By its name, or the end of its path. Empty for a top-level scope that repeats.
  void choose_step(std::string_view name) { step_scope_ = name; }
  // 0 for no end.
  void ask_steps(uint64_t steps) {
    steps_wanted_ = steps;
    steps_done_ = false;
  }

  enum class Opening { opened, too_deep, held_back };
  // Held back if it would begin a step after the last one that was asked for.
  Opening open(ScopeStack& stack, ScopeOwner owner, std::string_view name, bool may_be_step);
  // The innermost of that owner's. Nothing if there is none, which has then been recorded.
  std::optional<OpenScope> close(ScopeStack& stack, ScopeOwner owner);

  // An NVTX range may end on another thread, and outlive the one that began it.
  ScopeOwner new_range() { return {ScopeOwner::Api::nvtx_range, ++last_range_}; }
  void close_range(uint64_t id);
  void end_thread(ScopeStack& stack);

  // Whether the steps that were asked for have all ended.
  bool steps_done() const { return steps_done_; }

 private:
  struct Scope {
    format::ScopeId parent;
    uint32_t name;
    format::StepRank rank;
  };

  std::optional<uint32_t> intern(std::string_view name, ScopeOwner owner);
  bool has_room_for(std::string_view name, ScopeOwner owner);
  format::ScopeId find(format::ScopeId parent, const OpenScope& entry);
  format::ScopeId label_within(format::ScopeId parent, const OpenScope& entry);
  format::StepRank rank(format::ScopeId parent, const OpenScope& entry) const;
  bool has_path(format::ScopeId parent, uint32_t name, std::string_view path) const;
  bool counts_as_step(const ScopeStack& stack, format::ScopeId scope) const;
  void finish_steps(format::ScopeId scope);
  OpenScope close_at(ScopeStack& stack, size_t position);

  Recorder& recorder_;
  Interner names_;
  Vec<char> scratch_;
  FlatMap<format::ScopeId> ids_;
  Vec<Scope> scopes_;
  FlatMap<ScopeStack*> ranges_;
  ScopeStack orphans_;
  uint64_t last_range_ = 0;
  uint32_t last_tidy_ = 0;

  std::string_view step_scope_;
  uint64_t steps_wanted_ = 0;
  bool steps_done_ = false;
  // While a scope that is named like a step is open, and once one has repeated, no other counts.
  uint64_t named_steps_open_ = 0;
  bool named_step_repeats_ = false;
  // The program has a scope that may be its step, so PyTorch's steps do not count.
  bool has_own_step_ = false;
};

}  // namespace gpumem::shim

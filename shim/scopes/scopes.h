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

// What its maker knows of whether a scope can be the step.
enum class ScopeKind : uint8_t { own, in_domain, no_step };

struct OpenScope {
  ScopeOwner owner;
  uint32_t name;
  ScopeKind kind;
  uint64_t opened_at;     // the number of its event; 0 if it is not recorded
  format::ScopeId scope;  // as it was opened
  format::ScopeId label;  // of allocations: differs once a scope around it has closed
  uint32_t tidy;          // its own number, or that of the innermost tidy scope around it, or 0
  bool is_named_step = false;
  bool holds_model_call = false;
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

  enum class Opening { opened, too_deep, held_back, asks_for_pytorch };
  // Held back if it would begin a step after the last one that was asked for. If it asks, the
  // caller finds out without the lock whether PyTorch is loaded, tells, and tries again.
  Opening open(ScopeStack& stack, ScopeOwner owner, std::string_view name, ScopeKind kind);
  // The innermost of that owner's. Nothing if there is none, which has then been recorded.
  std::optional<OpenScope> close(ScopeStack& stack, ScopeOwner owner);

  // For a block that its library has a name for: a scope of that name, which is never opened.
  // Gives `parent` once there are too many.
  format::ScopeId name_block(format::ScopeId parent, std::string_view name);

  // An NVTX range may end on another thread, and outlive the one that began it.
  ScopeOwner new_range() { return {ScopeOwner::Api::nvtx_range, ++last_range_}; }
  void close_range(uint64_t id);
  void end_thread(ScopeStack& stack);

  void tell_of_pytorch(bool is_loaded) { has_pytorch_ |= is_loaded; }
  // PyTorch's next step is about to begin, on a thread that has these scopes open.
  void note_model_call(ScopeStack& stack);
  void note_optimizer() { has_optimizer_ = true; }
  void note_backward();
  // A generation takes most at its last token. So from now on only steps of training count.
  void note_generation() { generates_ = true; }

  // Whether the steps that were asked for have all ended.
  bool steps_done() const { return steps_done_; }

 private:
  struct Scope {
    format::ScopeId parent;
    uint32_t name;
    format::StepRank rank;
    uint64_t model_calls = 0;  // how many of its calls one of PyTorch's steps began in
    bool has_asked = false;
  };
  // A doubtful scope counts only once nothing better has come for a long while.
  enum class Counts : uint8_t { no, doubtfully, yes };

  std::optional<uint32_t> intern(std::string_view name, ScopeOwner owner);
  bool has_room_for(std::string_view name, ScopeOwner owner);
  format::ScopeId find(format::ScopeId parent, const OpenScope& entry);
  format::ScopeId label_within(format::ScopeId parent, const OpenScope& entry);
  format::StepRank rank(format::ScopeId parent, const OpenScope& entry) const;
  bool has_path(format::ScopeId parent, uint32_t name, std::string_view path) const;
  uint64_t calls_begun(format::ScopeId scope) const {
    return recorder_.totals().scopes().calls(scope).begun;
  }
  bool wraps_model_calls(format::ScopeId scope) const;
  Counts counts_as_step(const ScopeStack& stack, format::ScopeId scope) const;
  Counts counts_as_range(format::ScopeId scope) const;
  uint64_t step_number(format::ScopeId scope, uint64_t call) const;
  bool may_begin(const ScopeStack& stack, format::ScopeId scope);
  bool is_out_of_patience();
  void finish_steps(format::ScopeId scope);
  OpenScope close_at(ScopeStack& stack, size_t position);

  Recorder& recorder_;
  Interner names_;
  Vec<char> scratch_;
  FlatMap<format::ScopeId> ids_;
  FlatMap<format::ScopeId> block_names_;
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
  bool has_named_step_ = false;  // one of the program's own has been seen

  bool has_pytorch_ = false;
  bool has_optimizer_ = false;
  bool has_trained_ = false;
  bool generates_ = false;
  uint64_t trained_steps_ = 0;  // those of PyTorch's that had a backward pass
  uint64_t last_trained_ = 0;   // the number of the latest, among all
  uint64_t model_calls_ = 0;
  uint64_t untrained_steps_ = 0;  // PyTorch's, before the first that had a backward pass
  Counts latest_model_call_ = Counts::yes;

  // Since the last step that was sure.
  uint64_t doubtful_calls_ = 0;
  uint64_t doubtful_since_ = 0;
};

}  // namespace gpumem::shim

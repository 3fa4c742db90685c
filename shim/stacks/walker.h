// Takes one thread's native stacks quickly. It keeps each return address's FrameRule, and which
// address came above it last time. That guess is nearly always right, so the next frame's rule is
// at hand before its address has been read; the address is still read, and compared.
#pragma once

#include "gpumem/base/flat_map.h"
#include "shim/stacks/frame_rule.h"
#include "shim/stacks/known_walks.h"
#include "shim/stacks/trace.h"

namespace gpumem::shim {

class Walker {
 public:
  // frame_rule(), with whatever has to go around a call of the loader.
  using RuleSource = FrameRule (*)(uintptr_t);

  // The first frame is the caller's. False if a frame has an unusual rule or none, or lies outside
  // the thread's own stack.
  [[gnu::noinline]] bool walk(Trace& trace, RuleSource rule_of);

  // When the stack of the latest walk comes again, it can be told by a number alone.
  WalkId latest() const { return latest_; }
  void give_number(WalkId walk, uint32_t number) { walks_.give_number(walk, number); }

  // Once code has been unloaded, an address may mean other code.
  void forget();

 private:
  struct Known {
    uintptr_t address;
    uint32_t above;
    FrameRule rule;
  };
  static constexpr uint32_t kNone = UINT32_MAX;

  [[gnu::noinline]] uint32_t learn(uintptr_t address, RuleSource rule_of);
  // `note_read(address, word)` is told all that the result depends on.
  bool follow_rules(uintptr_t own_frame, uintptr_t stack_pointer, Trace& trace, RuleSource rule_of,
                    auto note_read);

  KnownWalks walks_;
  WalkId latest_ = WalkId::none;
  uintptr_t stack_end_ = 0;  // of the thread that they were made on
  Vec<Known> known_;         // the first stands under every stack
  FlatMap<uint32_t> numbers_;
};

}  // namespace gpumem::shim

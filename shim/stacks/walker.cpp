#include "shim/stacks/walker.h"

#include <pthread.h>
#include <sys/auxv.h>

#include "shim/base/guest.h"

namespace gpumem::shim {
namespace {

struct StackRange {
  uintptr_t low = 0;
  uintptr_t high = 0;  // 0 until it has been looked for
};
constinit thread_local StackRange own_stack;

[[gnu::noinline]] StackRange find_own_stack(uintptr_t pointer) {
  // The kernel puts these bytes above the main thread's frames, and maps nothing for 128 MiB under
  // them. pthread_getattr_np would read /proc for that thread.
  constexpr uintptr_t kSurelyMainStack = uintptr_t{64} << 20;
  const uintptr_t top = getauxval(AT_RANDOM);
  if (top - pointer < kSurelyMainStack) return {top - kSurelyMainStack, top};
  const KeepThreadState keep_thread_state;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {1, 1};
  void* low = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &low, &size);
  pthread_attr_destroy(&attributes);
  return {key_of(low), key_of(low) + size + 1};
}

}  // namespace

void Walker::forget() {
  known_.truncate(0);
  numbers_.clear();
  walks_.forget();
}

uint32_t Walker::learn(uintptr_t address, RuleSource rule_of) {
  const auto number = static_cast<uint32_t>(known_.size());
  if (!known_.push({address, 0, rule_of(address)})) return kNone;
  numbers_.set(address, number);
  return number;
}

[[gnu::noinline]] bool Walker::follow_rules(uintptr_t own_frame, uintptr_t stack_pointer,
                                            Trace& trace, RuleSource rule_of, auto note_read) {
  if (known_.empty() && !known_.push({0, 0, {}})) return false;
  const uintptr_t stack_end = stack_end_;
  // Most frames save the register for another use, so it is read only for a frame that goes by it.
  uintptr_t saved_frame_pointer = own_frame;
  uintptr_t return_depth = stack_pointer - (own_frame + 8);
  Known* known = known_.data();
  uint32_t below = 0;
  for (size_t size = 0;;) {
    const uintptr_t word = word_at(stack_pointer - return_depth);
    note_read(stack_pointer - return_depth, word);
    const uintptr_t address = processor::without_signature(word);
    uint32_t number = known[below].above;
    if (known[number].address != address) [[unlikely]] {
      const uint32_t* found = numbers_.find(address);
      number = found != nullptr ? *found : learn(address, rule_of);
      if (number == kNone) return false;
      known = known_.data();
      known[below].above = number;
    }
    trace.frames[size++] = reinterpret_cast<void*>(address);
    const FrameRule rule = known[number].rule;
    uintptr_t above = stack_pointer + uintptr_t{8} * rule.words;
    if (rule.kind != FrameRule::Kind::from_stack_pointer || size == Trace::kDeepest) [[unlikely]] {
      trace.size = size;
      if (rule.kind == FrameRule::Kind::outermost || size == Trace::kDeepest) return true;
      const uintptr_t frame_pointer = word_at(saved_frame_pointer);
      note_read(saved_frame_pointer, frame_pointer);
      if (rule.kind == FrameRule::Kind::unknown || frame_pointer < stack_pointer ||
          frame_pointer >= stack_end)
        return false;
      above = frame_pointer + uintptr_t{8} * rule.words;
    }
    if (above >= stack_end) return false;
    if (rule.frame_pointer_words != 0)
      saved_frame_pointer = above - uintptr_t{8} * rule.frame_pointer_words;
    stack_pointer = above;
    return_depth = uintptr_t{8} * rule.return_address_words;
    below = number;
  }
}

[[gnu::flatten]] bool Walker::walk(Trace& trace, RuleSource rule_of) {
  const uintptr_t own_frame = key_of(__builtin_frame_address(0));
  if (own_stack.high == 0) [[unlikely]]
    own_stack = find_own_stack(own_frame);
  latest_ = WalkId::none;
  // All that lies between here and the end can be read, whatever a rule says.
  if (own_frame < own_stack.low || own_frame >= own_stack.high) return false;
  if (std::exchange(stack_end_, own_stack.high) != own_stack.high) walks_.forget();

  latest_ = walks_.find(own_frame);
  trace.number = walks_.number(latest_);
  if (trace.number) return true;
  const bool is_new = latest_ == WalkId::none;
  if (is_new) walks_.begin();
  const auto note_read = [&](uintptr_t address, uintptr_t word) {
    if (is_new) walks_.note_read(address - own_frame, word);
  };
  if (!follow_rules(own_frame, GPUMEM_CALLERS_STACK(own_frame), trace, rule_of, note_read))
    return false;
  if (is_new) latest_ = walks_.finish();
  return true;
}

}  // namespace gpumem::shim

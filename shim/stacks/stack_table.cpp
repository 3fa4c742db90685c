#include "shim/stacks/stack_table.h"

#include "gpumem/base/libunwind.h"

namespace gpumem::shim {

// 0 if there is none.
uint32_t StackTable::module(format::Bytes identity, uint64_t address) {
  const auto module = identity.empty() ? std::nullopt : modules_.intern(format::as_text(identity));
  if (!module) return 0;
  if (module->added)
    recorder_.append(format::RecordType::module, describe_module(identity, address));
  loaded_.set(module->id, true);
  return module->id + 1;
}

void StackTable::give_number(Trace& trace) {
  trace.number = traces_.find(trace.bytes());
  if (trace.number || !recorder_.has_room_for_names()) return;
  if (const auto interned = traces_.intern(trace.bytes())) trace.number = interned->id;
}

void StackTable::give_frames(Trace& trace) const {
  if (!trace.number || trace.size != 0) return;
  const std::string_view bytes = traces_[*trace.number];
  trace.size =
      bytes.copy(reinterpret_cast<char*>(trace.frames), sizeof trace.frames) / sizeof(void*);
}

std::string_view StackTable::key_with_python(uint64_t trace, const CPython& python,
                                             format::StackId start) {
  key_.truncate(0);
  if (!key_.append({reinterpret_cast<const char*>(&trace), sizeof trace}) ||
      !python_.take(python, key_, start))
    recorder_.lose(format::kLostMemory);
  return view(key_);
}

format::StackId StackTable::add(const Located& located, const CPython* python, bool wants_native) {
  if (!located.frames.ok()) return format::StackId::none;
  format::Encoder record;
  for (format::Decoder in(located.frames.bytes()); in.remaining() > 0;) {
    const format::Bytes identity = in.block();
    const uint64_t address = in.number();
    const uint32_t number = module(identity, address - 1);
    encode(format::record::Frame{number, address - (number != 0 ? base_of(identity) : 0)}, record);
  }
  if (record.bytes().empty() && wants_native) {
    recorder_.finding(FindingKind::no_stacks,
                      kUsesLibunwind
                          ? "some stacks could not be taken; install libunwind (libunwind.so.8)"
                          : "some stacks could not be taken; install libgcc (libgcc_s.so.1)");
  }
  if (python != nullptr && *python->obstacle() != '\0')
    recorder_.finding(FindingKind::no_python_stacks, python->obstacle());
  if (python != nullptr) python_.encode(*python, record);
  return intern(record, python != nullptr ? python_.start() : format::StackId::none);
}

format::StackId StackTable::intern(const format::Encoder& record, format::StackId start) {
  if (record.bytes().empty() || !record.ok()) return format::StackId::none;
  format::Encoder identity;
  identity.id(start).raw(record.bytes());
  const auto stack =
      identity.ok() ? stacks_.intern(format::as_text(identity.bytes())) : std::nullopt;
  if (!stack) return format::StackId::none;
  if (stack->added) recorder_.append(format::RecordType::stack, record);
  if (stack->added && start != format::StackId::none)
    recorder_.append(format::record::StackStart{start});
  return format::StackId{stack->id + 1};
}

format::StackId StackTable::add_callee(format::StackId caller, std::string_view function,
                                       std::string_view file) {
  format::Encoder record;
  if (recorder_.has_room_for_names()) python_.encode({function, file, 0}, false, record);
  const format::StackId stack = intern(record, caller);
  return stack != format::StackId::none ? stack : caller;
}

format::StackId StackTable::add_start(const CPython& python) {
  // Threads that start each other for ever, as timers do, would each add a stack.
  constexpr uint32_t kMostGenerations = 3;
  key_.truncate(0);
  if (!python_.take(python, key_) || !recorder_.has_room_for_names()) return format::StackId::none;
  const uint32_t* known = generations_.find(static_cast<uint32_t>(python_.start()));
  const uint32_t generations = known != nullptr ? *known : 0;
  if (generations == kMostGenerations) return python_.start();
  format::Encoder record;
  python_.encode(python, record);
  const format::StackId stack = intern(record, python_.start());
  if (stack != format::StackId::none)
    generations_.set(static_cast<uint32_t>(stack), generations + 1);
  return stack;
}

void StackTable::remember(Key key, format::StackId stack) {
  const auto store = [&](Stacks& stacks, size_t number) {
    if (stacks.resize(std::max(stacks.size(), number + 1))) stacks[number] = stack;
  };
  if (!key.trace) return;
  if (key.with_python.empty()) return store(stacks_by_trace_, *key.trace);
  if (const auto interned = keys_.intern(key.with_python)) store(stacks_by_key_, interned->id);
}

bool StackTable::forget_unloaded(const format::Encoder& loaded) {
  FlatMap<bool> still_loaded;
  for (format::Decoder in(loaded.bytes()); in.remaining() > 0;) {
    const std::optional<uint32_t> number = modules_.find(in.text());
    if (number && loaded_.find(*number) != nullptr) still_loaded.set(*number, true);
  }
  bool reserved = true;
  loaded_.for_each([&](uint64_t number, bool) {
    const std::string_view identity = modules_[number];
    if (still_loaded.find(number) != nullptr) return;
    reserved &= reserve_code_of(format::as_bytes(identity));
  });
  loaded_ = std::move(still_loaded);
  if (reserved) return false;
  keys_ = {};
  stacks_by_key_.truncate(0);
  stacks_by_trace_.truncate(0);
  return true;
}

}  // namespace gpumem::shim

#include "shim/stacks/stack_table.h"

namespace gpumem::shim {
namespace {

std::string_view text_of(format::Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

// 0 if there is none.
uint32_t StackTable::module(format::Bytes identity, uint64_t address) {
  const auto module = identity.empty() ? std::nullopt : modules_.intern(text_of(identity));
  if (!module) return 0;
  if (module->added)
    recorder_.describe(format::RecordType::module, describe_module(identity, address));
  loaded_.set(module->id, true);
  return module->id + 1;
}

std::string_view StackTable::key_with_python(const Trace& trace, const CPython& python) {
  key_.truncate(0);
  if (!key_.append(trace.bytes()) || !python_.take(python, key_))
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
    record.number(number).number(address - (number != 0 ? base_of(identity) : 0));
  }
  if (record.bytes().empty() && wants_native) {
    recorder_.finding("no_stacks",
                      "some stacks could not be taken; install libunwind (libunwind.so.8)");
  }
  if (python != nullptr && *python->obstacle() != '\0')
    recorder_.finding("no_python_stacks", python->obstacle());
  if (python != nullptr) python_.encode(*python, record);
  if (record.bytes().empty()) return format::StackId::none;
  const auto stack = record.ok() ? stacks_.intern(text_of(record.bytes())) : std::nullopt;
  if (!stack) return format::StackId::none;
  if (stack->added) recorder_.describe(format::RecordType::stack, record);
  return format::StackId{stack->id + 1};
}

void StackTable::remember(std::string_view key, format::StackId stack) {
  if (!stack_of_trace_.push(stack)) return;
  const auto interned = traces_.intern(key);
  if (!interned || !interned->added) stack_of_trace_.truncate(stack_of_trace_.size() - 1);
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
    reserved &=
        reserve_code_of({reinterpret_cast<const uint8_t*>(identity.data()), identity.size()});
  });
  loaded_ = std::move(still_loaded);
  if (reserved) return false;
  traces_ = {};
  stack_of_trace_.truncate(0);
  return true;
}

}  // namespace gpumem::shim

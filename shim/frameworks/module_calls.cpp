#include "shim/frameworks/module_calls.h"

#include "shim/frameworks/helper.h"
#include "shim/stacks/code_deaths.h"

namespace gpumem::shim {
namespace {

using format::EventType;

[[gnu::noinline]] ThreadWork::Code learn_code(const CPython& python, ThreadWork& work,
                                              const PythonFrame& frame) {
  format::Checksum checksum;
  for (const std::string_view part : python.describe(frame.code).parts())
    checksum.add(format::as_bytes(part));
  const ThreadWork::Code code{checksum.value(), is_modules_call(python, frame)};
  work.codes.set(key_of(frame.code), code);
  return code;
}

// Fills in `work.modules`, outermost first, and gives a hash of the place within them.
[[gnu::flatten]] uint64_t find_modules(ThreadWork& work) {
  const CPython& python = *CPython::find();
  python.walk(work.frames);
  work.modules.truncate(0);
  const std::optional<uint64_t> deaths = code_deaths();
  if (std::exchange(work.code_deaths, deaths) != deaths || !deaths) work.codes.clear();
  uint64_t place = 0;
  uint64_t whole_place = 0;
  for (size_t index = work.frames.size(); index-- > 0;) {
    const PythonFrame& frame = work.frames[index];
    const ThreadWork::Code* known = work.codes.find(key_of(frame.code));
    const ThreadWork::Code code = known != nullptr ? *known : learn_code(python, work, frame);
    whole_place = with_frame(whole_place, frame) + code.checksum;
    if (!work.modules.empty()) place = with_frame(place, frame);
    if (!code.calls_module) continue;
    const char* module = python.argument(frame, 0);
    if (module != nullptr && work.modules.push(module)) place += key_of(module);
  }
  work.whole_place = whole_place;
  return place;
}

size_t calls_still_open(const ThreadWork& work) {
  size_t count = 0;
  while (count < work.calls.size() && count < work.modules.size() &&
         work.calls[count].module == work.modules[count])
    ++count;
  return count;
}

// Under the lock.
void end_calls(Process& process, ThreadWork& work, size_t left_open) {
  for (; work.calls.size() > left_open; work.calls.truncate(work.calls.size() - 1)) {
    if (work.calls.back().has_allocated)
      process.recorder.remark(EventType::layer_return, work.calls.back().layer, 0,
                              work.last_result);
  }
}

}  // namespace

size_t follow_modules(ThreadWork& work, std::string_view name) {
  uint64_t place = find_modules(work);
  for (const char byte : name) place = place * 131 + static_cast<uint8_t>(byte);
  work.place = place;
  const bool begins_again = work.model_has_allocated && place == work.first_operator;
  const size_t kept = begins_again ? 0 : calls_still_open(work);
  if (kept == 0) {
    work.first_operator = place;
    work.model_has_allocated = false;
    work.tensors.outer_is_stale |= !work.modules.empty();
  }
  if (kept == work.calls.size() && kept == work.modules.size()) return kept;
  Process& process = *existing_process();
  bool has_unnamed = false;
  with_lock(process, [&](Process&) {
    end_calls(process, work, kept);
    for (const char* module : std::span(work.modules).subspan(kept)) {
      if (!work.calls.push({module, process.layers.find({module, CPython::type_of(module)})}))
        break;
    }
    has_unnamed = !process.layers.unnamed.empty();
  });
  if (has_unnamed) ask_helper(process, kNameModules);
  return kept;
}

format::StackId python_stack(Process& process, ThreadWork& work) {
  constexpr size_t kMostKnown = 1 << 16;
  if (work.frames.empty() || !process.settings->stacks.python) return format::StackId::none;
  if (const format::StackId* known = work.stacks_by_place.find(work.whole_place)) return *known;
  if (work.stacks_by_place.size() == kMostKnown) work.stacks_by_place.clear();
  format::StackId stack{};
  with_lock(process, [&](Process&) { stack = process.stacks.add_start(*CPython::find()); });
  work.stacks_by_place.set(work.whole_place, stack);
  return stack;
}

void end_returned_calls(Process& process, ThreadWork& work) {
  find_modules(work);
  if (const size_t kept = calls_still_open(work); kept < work.calls.size())
    with_lock(process, [&](Process&) { end_calls(process, work, kept); });
}

}  // namespace gpumem::shim

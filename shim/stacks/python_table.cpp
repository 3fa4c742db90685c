#include "shim/stacks/python_table.h"

#include <pthread.h>

#include "shim/stacks/code_deaths.h"

namespace gpumem::shim {

// Null without memory.
const PythonTable::Code* PythonTable::look_at(const CPython& python, const char* code,
                                              uint64_t deaths) {
  const std::array parts = python.describe(code).parts();
  if (Code* last = addresses_.find(key_of(code))) {
    std::string_view rest = codes_[last->number];
    const auto comes_next = [&](std::string_view part) {
      if (!rest.starts_with(part)) return false;
      rest.remove_prefix(part.size());
      return true;
    };
    if (std::ranges::all_of(parts, comes_next) && rest.empty()) {
      last->deaths = deaths;
      return last;
    }
  }
  scratch_.truncate(0);
  if (!std::ranges::all_of(parts, [&](std::string_view part) { return scratch_.append(part); }))
    return nullptr;
  const auto interned = codes_.intern(view(scratch_));
  return interned ? addresses_.set(key_of(code), {interned->id, deaths}) : nullptr;
}

// Only threading.Thread's threads have a bootstrap, so no other inherits a start with a pthread_t.
format::StackId PythonTable::find_start(const CPython& python) {
  constexpr size_t kFramesBelowWork = 8;
  if (taken_.empty() || !python.is_named(taken_.back(), "_bootstrap")) return format::StackId::none;
  const format::StackId* start = thread_starts.find(pthread_self());
  for (size_t depth = 1; depth < std::min(taken_.size(), kFramesBelowWork); ++depth) {
    const PythonFrame& frame = taken_[taken_.size() - 1 - depth];
    if (!python.is_named(taken_[taken_.size() - depth], "_worker") ||
        !python.is_named(frame, "run"))
      continue;
    if (const auto* work = work_starts.find(key_of(python.argument(frame, 0)))) start = work;
  }
  return start != nullptr ? *start : format::StackId::none;
}

[[gnu::flatten]] bool PythonTable::take(const CPython& python, Vec<char>& key,
                                        format::StackId start) {
  python.walk(taken_);
  start_ = start != format::StackId::none ? start : find_start(python);
  const std::optional<uint64_t> deaths = code_deaths();
  size_t end = key.size();
  if (!key.resize(end + taken_.size() * sizeof(uint64_t))) return false;
  for (const PythonFrame& frame : taken_) {
    const Code* code = addresses_.find(key_of(frame.code));
    if (code == nullptr || code->deaths != deaths) [[unlikely]] {
      code = look_at(python, frame.code, deaths.value_or(UINT64_MAX));
      if (code == nullptr) return false;
    }
    // The top bit, which no return address has, keeps the two kinds of frame apart.
    const uint64_t word = format::record::kPythonFrame | uint64_t{code->number} << 32 |
                          uint64_t{frame.offset} << 1 | (frame.is_entry ? 1 : 0);
    std::memcpy(&key[end], &word, sizeof word);
    end += sizeof word;
  }
  // Half a word, which no frame is.
  return start_ == format::StackId::none ||
         key.append({reinterpret_cast<const char*>(&start_), sizeof start_});
}

void PythonTable::encode(const CPython& python, format::Encoder& stack) {
  for (const PythonFrame& frame : taken_) {
    const PythonCode content = python.describe(frame.code);
    scratch_.truncate(0);
    content.name.append_utf8(scratch_);
    const size_t name_size = scratch_.size();
    content.file.append_utf8(scratch_);
    const format::record::PythonFrame named{
        {scratch_.data(), name_size},
        {scratch_.data() + name_size, scratch_.size() - name_size},
        python.line(frame)};
    if (!encode(named, frame.is_entry, stack)) return;
  }
}

bool PythonTable::encode(const format::record::PythonFrame& frame, bool is_entry,
                         format::Encoder& stack) {
  const format::Encoder record = encoded(frame);
  const auto* bytes = reinterpret_cast<const char*>(record.bytes().data());
  const auto known = record.ok() ? frames_.intern({bytes, record.bytes().size()}) : std::nullopt;
  if (!known) return false;
  if (known->added) recorder_.append(format::RecordType::python_frame, record);
  format::record::encode(format::record::Frame::python(known->id, is_entry), stack);
  return true;
}

}  // namespace gpumem::shim

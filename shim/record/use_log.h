// Writes the events of gpumem/format/uses.h, and numbers the shapes and variables that they name.
// Callers hold the process's lock.
#pragma once

#include "gpumem/format/uses.h"
#include "shim/record/recorder.h"

namespace gpumem::shim {

class UseLog {
 public:
  explicit UseLog(Recorder& recorder) : recorder_(recorder) {}

  // Says first which thread the event is of, if that has changed.
  template <class Id = uint32_t>
  void note(format::EventType type, Id subject = {}, uint64_t size = 0, uint64_t address = 0) {
    note_thread();
    recorder_.note(type, subject, size, address);
  }
  void note_thread() {
    static constinit thread_local uint32_t own = 0;
    if (own == 0) own = ++threads_;
    if (std::exchange(last_thread_, own) != own) recorder_.note(format::EventType::thread, own);
  }

  void begin_work(format::WorkPlace place, format::StackId stack, std::string_view name) {
    const std::optional<uint32_t> number = name.empty() ? std::nullopt : recorder_.kernel(name);
    note(format::EventType::work, stack, number ? *number + 1 : 0, place.number());
  }

  // These give `none` once the summary has no room.
  format::ShapeId number(const format::record::Shape& shape) {
    return format::ShapeId{intern(shapes_, shape)};
  }
  format::VariableId number(const format::record::Variable& variable) {
    return format::VariableId{intern(variables_, variable)};
  }

 private:
  template <class Record>
  uint32_t intern(Interner& known, const Record& record) {
    const format::Encoder sealed = encoded(record);
    if (!sealed.ok()) return 0;
    const std::string_view key = format::as_text(sealed.bytes());
    if (const std::optional<uint32_t> number = known.find(key)) return *number + 1;
    const auto added = recorder_.has_room_for_names() ? known.intern(key) : std::nullopt;
    if (added) recorder_.append(Record::kType, sealed);
    return added ? added->id + 1 : 0;
  }

  Recorder& recorder_;
  Interner shapes_;
  Interner variables_;
  uint32_t threads_ = 0;
  uint32_t last_thread_ = 0;
};

}  // namespace gpumem::shim

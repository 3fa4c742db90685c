// Perfetto's TrackEvent format. The field numbers are those of its perfetto_trace.proto.
#pragma once

#include <initializer_list>
#include <variant>

#include "analyzer/base/io.h"
#include "analyzer/base/strings.h"
#include "analyzer/exports/protobuf.h"

namespace gpumem::exports {

class PerfettoTrace {
 public:
  using TrackId = uint64_t;
  using Arguments =
      std::initializer_list<std::pair<const char*, std::variant<uint64_t, std::string>>>;

  explicit PerfettoTrace(const Writer& write) : write_(write) {}

  // Siblings of one name are drawn as one.
  TrackId track(TrackId parent, const std::string& name) { return describe(named(parent, name)); }
  TrackId counter(TrackId parent, const std::string& name) {
    constexpr uint64_t kBytes = 3;
    return describe(named(parent, name).message(8, Message().number(3, kBytes)));
  }

  void begin(TrackId track, uint64_t time, const std::string& name) {
    add(time, event(1, track).text(23, printable(name)));
  }
  void end(TrackId track, uint64_t time) { add(time, event(2, track)); }
  void instant(TrackId track, uint64_t time, const std::string& name, Arguments arguments = {}) {
    Message message = event(3, track).text(23, printable(name));
    for (const auto& [key, value] : arguments) {
      Message annotation;
      annotation.text(10, key);
      if (const auto* text = std::get_if<std::string>(&value)) annotation.text(6, printable(*text));
      if (const auto* number = std::get_if<uint64_t>(&value)) annotation.number(3, *number);
      message.message(4, annotation);
    }
    add(time, message);
  }
  void set(TrackId counter, uint64_t time, uint64_t value) {
    add(time, event(4, counter).number(30, value));
  }

  void flush() { write_(std::exchange(packets_, {}).bytes()); }

 private:
  static Message named(TrackId parent, const std::string& name) {
    Message descriptor;
    if (parent != 0) descriptor.number(5, parent);
    return descriptor.text(2, printable(name));
  }
  static Message event(uint64_t type, TrackId track) {
    return Message().number(9, type).number(11, track);
  }
  TrackId describe(Message descriptor) {
    packets_.message(1, Message().message(60, descriptor.number(1, ++tracks_)));
    return tracks_;
  }
  void add(uint64_t time, const Message& message) {
    constexpr uint64_t kSequence = 1;
    packets_.message(1, Message().number(8, time).number(10, kSequence).message(11, message));
    if (packets_.bytes().size() > size_t{1} << 16) flush();
  }

  const Writer& write_;
  Message packets_;
  TrackId tracks_ = 0;
};

}  // namespace gpumem::exports

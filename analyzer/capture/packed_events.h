// Versions 2 and 3 of a packed segment. Steps repeat in all but their times, so those are kept
// apart, and zstd finds the repeats in the rest. An event's *form* is its type, site and size.
//
//   events | forms | frame: opening, form, form, …, shift | frame: order | frame: extras
//                  | frame: addresses | frame: the waits' classes | block: the waits' other bits
//
// A frame is a block that holds one zstd frame.
//
//   a form      type | site | size | width
//   shift       how many low bits are zero in every wait, and left out; not in version 2
//   order       each event's form, in as few bytes as the last form's number takes
//   extras      as in the log: each scope_close's address, and each placement's with its block
//   addresses   each other event's number from the log, in the `width` bytes that its form gives
//   waits       see wait_code.h
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analyzer/capture/numbered_event.h"
#include "analyzer/capture/wait_code.h"

namespace gpumem::capture {

// What a reader keeps of a segment grows with its forms, so one with more is packed as version 1.
inline constexpr uint32_t kMostForms = 1 << 17;
inline constexpr size_t kShortestEvent = 5;

constexpr size_t width_of_order(size_t forms) {
  return forms <= 1 << 8 ? 1 : forms <= 1 << 16 ? 2 : 3;
}
constexpr bool has_extras(format::EventType type) {
  return type == format::EventType::scope_close || type == format::EventType::placement;
}

class PackedEvents {
 public:
  // Gives the opening, or nothing if the bytes make no sense. They have to outlast the reading.
  std::optional<format::Bytes> open(format::Bytes packed);

  size_t size() const { return events_; }
  // Whether every form passes the test, which is given it as an event.
  bool all_of(auto test) const {
    return std::ranges::all_of(forms_, [&](const Form& form) {
      return test(format::Event{form.type, form.site, 0, form.size, 0});
    });
  }

  // `time` and `number` are those of the opening.
  void start(Wanted wanted, uint64_t time, uint64_t number);
  // Fills as much of `into` as there are events left, and says how much. It gives the same events
  // whatever is wanted of them, even if they make no sense.
  size_t read(std::span<NumberedEvent> into);
  // Once it gives no more: whether all that was wanted was there, and no more.
  bool was_whole() const;

 private:
  struct Form {
    format::EventType type;
    uint8_t width;
    UsualWait wait;
    format::SiteId site;
    uint64_t size;
  };
  // Most are read a word at a time, so each has a word to spare after its bytes.
  struct Column {
    format::Bytes stored;
    std::vector<uint8_t> bytes;
    size_t next = 0;

    size_t size() const;
  };

  bool read_forms(format::Decoder in, uint32_t count);
  void unpack_columns();
  size_t read_order(std::span<NumberedEvent> events);
  [[gnu::noinline]] void read_extras(NumberedEvent& event);
  void read_addresses(std::span<NumberedEvent> events);
  void read_times(std::span<NumberedEvent> events);

  size_t events_ = 0;
  std::vector<uint8_t> text_;  // the opening and the forms
  std::vector<Form> forms_;
  uint32_t shift_ = 0;
  Column order_;
  Column extras_;
  Column addresses_;
  Column classes_;
  Column bits_;  // its `next` counts bits

  Wanted wanted_;
  format::Decoder next_extra_;
  format::EventCursor cursor_;
  uint64_t number_ = 0;
  bool is_unpacked_ = false;
  bool is_damaged_ = false;
};

}  // namespace gpumem::capture

// Writes what packed_events.h reads.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "analyzer/capture/wait_code.h"
#include "gpumem/base/flat_map.h"
#include "gpumem/format/log.h"

namespace gpumem::capture {

// One serves for many segments, which saves taking fresh memory for each.
class EventPacker {
 public:
  // Of a plain segment's bytes. Nothing if they make no sense, or have too many forms.
  std::optional<format::Encoder> pack(format::Bytes segment);

 private:
  struct Form {
    format::EventType type;
    format::SiteId site;
    uint64_t size;
  };
  // What each event changes of its form.
  struct Tally {
    uint64_t key;
    uint64_t address_bits = 0;
    uint32_t follower = 0;  // the form that came after it the last time
    UsualWait wait = {};
    uint8_t width = 0;
  };
  struct Parts {
    const uint8_t* end = nullptr;  // of the event; none if it cannot be packed
    uint32_t form = 0;
    uint64_t wait = 0;
    uint64_t address = 0;
  };
  // Unlike a vector's, its pages cost nothing until they are written.
  template <class T>
  using Room = std::unique_ptr<T[]>;

  void begin(size_t most_events);
  Parts parts_of(const uint8_t* event, const uint8_t* end, Tally& before);
  [[gnu::noinline]] Parts decoded_parts(format::Bytes bytes, uint64_t key);
  // False also if the shift would lose a bit of some wait.
  bool split(format::Bytes events, int shift);
  format::Bytes narrow_addresses();
  format::Bytes narrow_order();

  FlatMap<uint32_t> numbers_;  // of forms
  std::vector<Form> forms_;
  std::vector<Tally> tallies_;
  format::Encoder extras_;

  size_t room_ = 0;  // in events
  Room<uint32_t> order_;
  Room<uint64_t> addresses_;
  Room<uint8_t> classes_;
  Room<uint8_t> bits_;
  size_t count_ = 0;
  uint64_t bit_count_ = 0;
};

}  // namespace gpumem::capture

// The event log: numbered segment files, of which the oldest are dropped at the size limit.
//
//   SegmentHeader | opening: a block of encoded Totals | event | event | … | zeros
//
// The opening makes a segment readable alone. An event is a run of numbers:
//
//   type | ns since the event before | site | size | address, less the one before, zigzagged
//
// From `untidy` on the address is written as it is, and the fields mean what EventType says.
// Version 1 has the types up to `failure`, version 2 those up to `placement`, and version 3
// those up to `label`.
#pragma once

#include <cstdint>

#include "gpumem/format/accounts.h"
#include "gpumem/format/bytes.h"

namespace gpumem::format {

inline constexpr Signature kSegmentSignature = signature("gpumemLG", 4);
inline constexpr uint64_t kMaxSegmentSize = uint64_t{1} << 30;
// A packed segment has the same name. Version 1 has the same `committed`, and those bytes as one
// zstd frame. In later ones `committed` is of its own bytes (analyzer/capture/packed_events.h).
inline constexpr Signature kPackedSignature = signature("gpumemLZ", 3);
inline constexpr uint64_t kLargestPacked = uint64_t{64} << 20;
// The shim leaves this many low bits of a time zero, since they would be half of a packed log. The
// 64 ns of such a tick are less than a hook takes, so they keep the order of two processes' calls.
inline constexpr int kTickBits = 6;

struct SegmentHeader {
  Signature signature;
  // The number of bytes after the header (low half) and their checksum (high half). One release
  // store after each event, so a kill at any moment leaves whole events only.
  uint64_t committed;
};
static_assert(sizeof(SegmentHeader) == 24);

enum class EventType : uint8_t {
  allocation = 1,
  free = 2,
  teardown = 3,  // a free that the program left to its context's end
  restore = 4,   // takes back a free, because the driver refused the call
  restore_teardown = 5,
  failure = 6,  // out of memory
  // A block changes its role, and so its site. These come in pairs, and are no call's. When
  // mapped memory becomes a pool's segment, the second has the address at which it is mapped.
  move_out = 7,
  move_in = 8,
  untidy = 9,        // a tidy scope left this block behind; address: that scope
  scope_open = 10,   // site: the scope
  scope_close = 11,  // site: the scope; size: events since it opened; address: its calls that ended
  placement = 12,    // followed by a block: an encoded Placement
  // Of the pool block that comes next. site: its layer; size: what was asked for, or 0 if that is
  // not known; address: its Pass, plus kPasses times a number for its stream.
  block_origin = 13,
  // site: a layer that allocated; size: 1 in the backward pass; address: the block of its result.
  layer_return = 14,
  // site: the block's layer, or none to leave that; size: its label_number(); address: as in the
  // block's own event.
  label = 15,
  shape = 16,  // site: that of the tensor in the pool block at this address

  // These come only under --advise (uses.h).
  thread = 17,  // site: the number of the thread that the next of these events, and blocks, are of
  work = 18,    // site: its stack; size: 1 + its name among the kernels, or 0; address: a WorkPlace
  // Of the work that has just begun. size: the bytes of the argument, or 0; address: in a block.
  use = 19,
  // site: WorkMarks; size: how many nodes of the backward pass it made; address: the first's id.
  work_end = 20,
  node = 21,  // size: 1 as one begins, and 0 as it ends; address: its id, or 0 if it has none
  look = 22,  // site: a Reach; size: 1 if the model that is running is in evaluation mode
  // Found by that look. site: a variable; size: twice the bytes of the tensor, plus 1 if it
  // requires a gradient; address: its block.
  held = 23,
  collected = 24,  // Python's collector of cycles makes the next free
};
inline constexpr uint32_t kEventTypes = 25;

struct Event {
  EventType type;
  SiteId site;
  uint64_t time;  // CLOCK_MONOTONIC, in ns
  uint64_t size;
  uint64_t address;  // or the handle, of a block that has no address
  Bytes payload = {};

  bool has_site() const { return type <= EventType::untidy; }
  bool has_scope() const { return type == EventType::scope_open || type == EventType::scope_close; }
  ScopeId scope() const { return static_cast<ScopeId>(site); }
};

inline constexpr size_t kMaxEventSize = 128;

// What the next event is relative to. A segment starts from its opening's time and address 0.
struct EventCursor {
  uint64_t time = 0;
  uint64_t address = 0;

  template <class Put>
  [[gnu::always_inline]] void encode(const Event& event, Put put) {
    const uint64_t step = event.address - address;
    put(static_cast<uint8_t>(event.type));
    put_number(event.time - time, put);
    put_number(static_cast<uint32_t>(event.site), put);
    put_number(event.size, put);
    time = event.time;
    if (event.type < EventType::untidy) {
      put_number(step << 1 ^ -(step >> 63), put);
      address = event.address;
      return;
    }
    put_number(event.address, put);
    if (event.type != EventType::placement) return;
    put_number(event.payload.size(), put);
    for (const uint8_t byte : event.payload) put(byte);
  }

  bool decode(Decoder& in, Event& event) {
    const uint32_t type = in.below(kEventTypes);
    event.type = static_cast<EventType>(type);
    event.time = time += in.number();
    event.site = SiteId{in.below(UINT32_MAX)};
    event.size = in.number();
    const uint64_t step = in.number();
    event.address = event.type < EventType::untidy ? address += step >> 1 ^ -(step & 1) : step;
    if (event.type == EventType::placement) event.payload = in.block();
    return in.ok() && type != 0;
  }
};

}  // namespace gpumem::format

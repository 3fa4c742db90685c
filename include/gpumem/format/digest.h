// The digest: the file that stands for the segments that a process has dropped. It is replaced
// whole before each is dropped, and so never speaks of a file that is gone.
//
//   Signature | DigestHead | a block: DeviceDigest | stretches | late events | checksum
//
// The last of the stretches is the log that is left, and the others are segments that were spared.
// Each of the two lists begins with its length. The checksum is four bytes, of all before it.
#pragma once

#include <cstdint>

#include "gpumem/format/log.h"

namespace gpumem::format {

inline constexpr Signature kDigestSignature = signature("gpumemDG", 1);

// Any but the first has only the head.
enum class DigestState : uint8_t {
  kept = 0,
  not_begun = 1,  // the process had no pool and no scope when it first dropped events
  too_large = 2,
  failed = 3,  // for want of memory or disk, or a segment could not be followed
};

struct DigestHead {
  DigestState state;

  void fields(auto&& visit) { visit(state); }
};

// Segments that follow each other.
struct KeptStretch {
  uint64_t first_segment;
  uint64_t last_segment;
  uint64_t from;  // it has the events after that many
  uint64_t until;
  Bytes blocks;  // a BlockDigest of those before it

  void fields(auto&& visit) { visit(first_segment, last_segment, from, until, blocks); }
};

// An event after a stretch that shows the type of a block which lived then.
struct LateEvent {
  uint64_t number;
  uint64_t since;  // as BlockDigest::apply() gave
  EventType type;
  SiteId site;
  uint64_t size;
  uint64_t address;

  bool bears_on(uint64_t until) const { return since <= until && until < number; }
  void fields(auto&& visit) { visit(number, since, type, site, size, address); }
};

}  // namespace gpumem::format

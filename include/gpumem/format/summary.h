// The summary: one file per process, never dropped.
//
//   SummaryHeader | record | record | … | zeros
//   record = RecordHeader | sealed bytes, which never change | padding to 8 | open bytes
//
// Sealed bytes are numbers and texts (bytes.h). A reader skips record types that it does not
// know and fields after those that it knows, so both can be added without a new version.
// Version 1 has no stacks, scopes or in-use accounts, and its checkpoints know no holders.
// Version 2 has no layers. In version 3 no segment is packed, and a failure has no pool's holders.
// Version 4 has no shapes and no uses.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gpumem/format/bytes.h"

namespace gpumem::format {

inline constexpr Signature kSummarySignature = signature("gpumemSM", 5);

struct SummaryHeader {
  Signature signature;
  GuardedWord used;           // where the last whole record ends
  GuardedWord checkpoint;     // offset of the newest checkpoint's open bytes, or 0
  GuardedWord first_segment;  // the segments on disk are [first, last]; they count from 1
  GuardedWord last_segment;
  GuardedWord end_time;   // 1 + ns from the process record's time to exit; 0 if none was seen
  GuardedWord exit_code;  // 1 + the status passed to exit
  GuardedWord lost;       // Loss bits: these need no room, so they work when nothing else does
};
static_assert(sizeof(SummaryHeader) == 72);

enum Loss : uint64_t {
  kLostEvents = 1,
  kLostRecords = 2,
  kLostMemory = 4,     // the host had no memory for our tables
  kLostReentrant = 8,  // a signal handler called CUDA while its thread was recording
};

inline const char* explain(Loss loss) {
  if (loss == kLostMemory) return "the host had no memory left for gpumem's records";
  if (loss == kLostReentrant) return "a signal handler called CUDA while a call was being recorded";
  return "part of its capture could not be written";
}

// records.h has the fields of each.
enum class RecordType : uint32_t {
  padding = 0,
  process = 1,
  device = 2,
  site = 3,
  kernel = 4,
  launches = 5,
  checkpoint = 6,
  problem = 7,
  finding = 8,
  module = 9,
  stack = 10,
  scope = 11,
  context = 12,
  step = 13,
  sighting = 14,
  python_frame = 15,
  pool = 16,
  pool_failure = 17,
  read_back = 18,
  layer = 19,
  layer_name = 20,
  data_type = 21,
  latest_pool_failure = 22,
  stack_start = 23,
  pool_bound = 24,
  kv_cache = 25,
  shape = 26,
  variable = 27,
  compiled_line = 28,
  advised = 29,
};

struct RecordHeader {
  uint32_t checksum;  // of the other three fields and the sealed bytes
  RecordType type;
  uint32_t size;  // with this header; a multiple of 8
  uint32_t sealed_size;

  uint32_t expected_checksum(Bytes sealed) const {
    const Bytes fields(reinterpret_cast<const uint8_t*>(this), sizeof *this);
    return Checksum().add(fields.subspan(sizeof checksum)).add(sealed).value();
  }
};
static_assert(sizeof(RecordHeader) == 16);

// A checkpoint's open bytes are this header and encoded Totals. Two checkpoints take turns, so one
// is always whole.
struct CheckpointHeader {
  uint32_t checksum;
  uint32_t size;
};
static_assert(sizeof(CheckpointHeader) == 8);

constexpr uint64_t padded(uint64_t size) { return (size + 7) & ~uint64_t{7}; }

}  // namespace gpumem::format

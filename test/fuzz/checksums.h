// Makes the checksums of a mutated capture fit again. Otherwise the readers would turn nearly every
// input away at the door, and the code behind them would never be fuzzed.
#pragma once

#include <bit>
#include <cstring>
#include <string>

#include "gpumem/format/log.h"
#include "gpumem/format/summary.h"

namespace gpumem {

inline format::Bytes bytes_in(const std::string& file, size_t offset, size_t size) {
  return {reinterpret_cast<const uint8_t*>(file.data()) + offset, size};
}

// Lets `change` work on the struct at that offset. False if there is none.
template <class T>
bool mend(std::string& file, size_t offset, auto change) {
  if (offset > file.size() || file.size() - offset < sizeof(T)) return false;
  T value;
  std::memcpy(&value, file.data() + offset, sizeof value);
  change(value, file.size() - offset - sizeof value);
  std::memcpy(file.data() + offset, &value, sizeof value);
  return true;
}

inline void mend_summary(std::string& file) {
  size_t offset = sizeof(format::SummaryHeader);
  for (size_t size = 1; size > 0; offset += size) {
    size = 0;
    mend<format::RecordHeader>(file, offset, [&](format::RecordHeader& record, size_t left) {
      if (record.sealed_size > left || record.size > left + sizeof record) return;
      record.checksum =
          record.expected_checksum(bytes_in(file, offset + sizeof record, record.sealed_size));
      size = record.size;
    });
  }
  mend<format::SummaryHeader>(file, 0, [&](format::SummaryHeader& header, size_t) {
    for (format::GuardedWord* word :
         {&header.checkpoint, &header.first_segment, &header.last_segment, &header.end_time,
          &header.exit_code, &header.lost})
      word->store(std::bit_cast<uint64_t>(*word) >> 8);
    header.used.store(offset);
    const size_t start = header.checkpoint.load().value_or(0);
    if (start < sizeof header) return;
    mend<format::CheckpointHeader>(file, start, [&](format::CheckpointHeader& saved, size_t left) {
      if (saved.size <= left)
        saved.checksum = format::checksum(bytes_in(file, start + sizeof saved, saved.size));
    });
  });
}

inline void mend_segment(std::string& file) {
  mend<format::SegmentHeader>(file, 0, [&](format::SegmentHeader& header, size_t left) {
    // Version 1 of a packed one has the checksum of what it unpacks to.
    if (format::kSegmentSignature.same_kind(header.signature) || header.signature.version > 1)
      header.committed =
          uint64_t{format::checksum(bytes_in(file, sizeof header, left))} << 32 | left;
  });
}

}  // namespace gpumem

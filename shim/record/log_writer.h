// Writes a process's event log (gpumem/format/log.h), within a limit on its size.
#pragma once

#include <atomic>
#include <cstdint>

#include "gpumem/base/text.h"
#include "gpumem/format/log.h"
#include "gpumem/format/summary.h"
#include "gpumem/format/totals.h"
#include "shim/record/keeper.h"
#include "shim/record/mapping.h"

namespace gpumem::shim {

class LogWriter {
 public:
  explicit LogWriter(Keeper& keeper) : keeper_(keeper) {}

  void configure(const char* stem) {
    stem_ = Text(stem);
    keeper_.configure(stem);
  }

  bool has_room() const { return used_ + format::kMaxEventSize <= size_; }

  void append(const format::Event& event) {
    // Copies, because a store through a byte pointer makes the compiler reload the members.
    uint8_t* next = segment_ + used_;
    format::Checksum checksum = checksum_;
    format::EventCursor cursor = cursor_;
    cursor.encode(format::Event(event), [&](uint8_t byte) {
      *next++ = byte;
      checksum.add(byte);
    });
    cursor_ = cursor;
    checksum_ = checksum;
    used_ = next - segment_;
    commit();
  }

  // Drops the oldest segments so that the log stays within `budget`, and starts a new one that
  // opens with `totals`. A failure sets errno.
  bool start_segment(const format::Totals& totals, uint64_t budget, format::SummaryHeader& summary);

  // Gives back the segment's unused end. A further event needs a new segment.
  void close_segment();

 private:
  void commit() {
    const uint64_t word =
        uint64_t{checksum_.value()} << 32 | (used_ - sizeof(format::SegmentHeader));
    // Pairs with the reader's copying the header before the events.
    std::atomic_ref(reinterpret_cast<format::SegmentHeader*>(segment_)->committed)
        .store(word, std::memory_order_release);
  }
  void drop_oldest(format::SummaryHeader& summary, uint64_t room_to_keep);

  uint8_t* segment_ = nullptr;
  uint64_t used_ = 0;
  uint64_t size_ = 0;
  format::Checksum checksum_;
  format::EventCursor cursor_;

  Text stem_;
  FileIdentity identity_;
  uint64_t first_ = 1;
  uint64_t last_ = 0;
  uint64_t closed_bytes_ = 0;
  Keeper& keeper_;
};

}  // namespace gpumem::shim

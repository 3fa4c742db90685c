// Keeps what the report needs of the segments that are dropped (gpumem/format/digest.h), and spares
// those around the peaks and the failures. It reads each segment back as it is dropped, so it adds
// nothing to the recording of an event, and nothing at all to a run that stays within its limit.
#pragma once

#include <cstdint>

#include "gpumem/base/text.h"
#include "gpumem/format/device_digest.h"
#include "gpumem/format/digest.h"
#include "gpumem/format/totals.h"

namespace gpumem::shim {

class Keeper {
 public:
  void configure(const char* stem) { stem_ = Text(stem); }

  void add_site(const format::record::Site& site);
  // The process has what would be lost with its events: a pool, a scope or uses.
  void need() { is_needed_ = true; }
  void note_pool_failure() { has_pool_failure_ = true; }
  // `totals` are those after that segment's last event.
  void note_closed(uint64_t segment, const format::Totals& totals);

  bool is_keeping() const { return is_needed_ && state_ == format::DigestState::kept; }
  uint64_t file_size() const { return file_size_; }
  // What its files take, and may take while the next digest is being written.
  uint64_t room_needed(uint64_t budget) const;

  // Takes over the log's oldest segment, of that size. Its own files then take at most `room`.
  void take(uint64_t segment, uint64_t size, uint64_t room);
  // Deletes the segments that it has taken and does not spare.
  void sweep();

 private:
  // A moment that the report looks at, and the segments that are spared for it.
  struct Claim {
    uint64_t segment = 0;  // that has the moment
    uint64_t first = 0;    // none are spared if this is 0
    uint64_t last = 0;
    uint64_t from = 0;
    uint64_t until = 0;
    format::Encoder blocks;

    void move_to(uint64_t other) {
      if (other != segment) *this = {.segment = other, .blocks = {}};
    }
    bool has(uint64_t number) const { return first <= number && number <= last; }
  };
  struct Segment {
    uint64_t number;
    uint64_t size;
    bool is_spared;
  };

  // The claims, in the order in which they get room. Those before kFullest take a segment on each
  // side too, since layers and advice need whole steps.
  static constexpr size_t kLastFailure = 0;
  static constexpr size_t kLastPoolFailure = 1;
  static constexpr size_t kPeaks = 2;
  static constexpr size_t kFullest = kPeaks + format::kMaxDevices;
  static constexpr size_t kFirstFailure = kFullest + format::kMaxDevices;
  static constexpr size_t kStart = kFirstFailure + 1;

  format::SiteRecords sites() const { return {sites_.data(), sites_.size()}; }
  format::DigestState digest(uint64_t segment, uint64_t room);
  bool apply_segment(uint64_t segment);
  bool wants(size_t claim, uint64_t segment, uint64_t room) const;
  uint64_t cost_of(uint64_t first, uint64_t last) const;
  void share_out(uint64_t segment, uint64_t from, uint64_t room);
  bool is_within_another(const Claim& claim) const;
  bool write(const format::Encoder& body);
  void give_up();

  Text stem_;
  Vec<format::record::Site> sites_;
  bool is_needed_ = false;
  bool has_given_up_ = false;
  format::DigestState state_ = format::DigestState::kept;

  // As of the last segment that was closed.
  uint64_t peaks_[format::kMaxDevices][2] = {};  // the driver's, and the pool's
  uint64_t failures_ = 0;
  uint64_t live_blocks_ = 0;
  bool has_pool_failure_ = false;

  // As of the last that was taken.
  uint64_t events_ = 0;
  format::BlockDigest blocks_;
  format::Encoder encoded_blocks_;
  format::DeviceDigest devices_;
  Vec<format::LateEvent> late_events_;
  Claim claims_[kStart + 1];
  Vec<Segment> segments_;
  uint64_t file_size_ = 0;
};

}  // namespace gpumem::shim

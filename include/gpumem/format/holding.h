// What a site holds: now, and when its account was at its peak.
#pragma once

#include <cstdint>

#include "gpumem/format/log.h"

namespace gpumem::format {

// As a difference it wraps around.
struct Holding {
  uint64_t bytes = 0;
  uint64_t count = 0;

  Holding& operator+=(const Holding& other) {
    bytes += other.bytes;
    count += other.count;
    return *this;
  }
  Holding operator-() const { return {-bytes, -count}; }
  bool empty() const { return bytes == 0 && count == 0; }
};

// What an event adds to its site's holding.
constexpr Holding change_of(const Event& event) {
  switch (event.type) {
    case EventType::allocation:
    case EventType::restore:
    case EventType::restore_teardown:
    case EventType::move_in: return {event.size, 1};
    case EventType::free:
    case EventType::teardown:
    case EventType::move_out: return {-event.size, -uint64_t{1}};
    default: return {};
  }
}

// A new peak copies nothing. The account only counts its peaks, and a site saves what it held
// when it first changes after one.
class PeakHolding {
 public:
  void add(const Holding& change, uint64_t peaks) {
    if (saved_at_ != peaks) {
      saved_ = now_;
      saved_at_ = peaks;
    }
    now_ += change;
  }

  const Holding& now() const { return now_; }
  const Holding& at_peak(uint64_t peaks) const { return saved_at_ == peaks ? saved_ : now_; }

  // For saved totals, whose accounts count their peaks from 0 again.
  void restore_now(const Holding& now) { now_ = now; }
  void restore_at_peak(const Holding& at_peak) { saved_ = at_peak; }

 private:
  Holding now_;
  Holding saved_;
  uint64_t saved_at_ = 0;
};

}  // namespace gpumem::format

// What a thinned process has kept: the segments that were spared and the log that is left, each
// with the blocks that were live at its start. Any stretch of those can be read as a whole log.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "analyzer/capture/capture.h"
#include "analyzer/capture/digest_file.h"
#include "gpumem/format/device_digest.h"

namespace gpumem::replay {

// A log in memory, which begins by allocating the blocks that were live. Then come the real events,
// under their own numbers, and perhaps the later ones that show the types of their blocks.
struct Excerpt {
  capture::Capture capture;  // only that process has anything, and it has the same index
  uint64_t from = 0;         // the real events are those after that many
  uint64_t until = 0;
  bool is_first = false;  // of all in the process's log
  bool is_last = false;
  std::vector<format::BlockDigest::Shape> earlier_shapes;
  std::array<uint64_t, format::kMaxDevices> handed_out{};  // the pools' blocks, by its end
};

class Kept {
 public:
  // It reads the log that is left once.
  Kept(const capture::Capture& capture, size_t process);

  // Nothing else may be asked if it is not.
  bool is_usable() const { return is_usable_; }

  // Of all of the process's events.
  const format::DeviceDigest& devices() const { return devices_; }
  const std::vector<std::pair<format::SiteId, format::Holding>>& outside_holders() const {
    return outside_holders_;
  }
  uint64_t events() const { return pieces_.back().until; }
  // The event of the peak that counts on that device: the pool's, if there is one.
  uint64_t peak_event(format::Account device) const;

  // Whether the moment after that many events was kept.
  bool has(uint64_t events) const { return reach_of(events).has_value(); }
  using Bounds = std::pair<uint64_t, uint64_t>;
  // The widest stretch around that moment that is worth reading, if the moment was kept.
  std::optional<Bounds> bounds_around(uint64_t events) const;

  // These give nothing unless all the events were kept and can be read. The first is enough for the
  // layouts from one moment to another, and the second shows the blocks' types.
  std::optional<Excerpt> moments(uint64_t first, uint64_t last) const {
    return cut({first, last}, false);
  }
  std::optional<Excerpt> steps(Bounds bounds) const { return cut(bounds, true); }

 private:
  bool read_rest(const capture::Digest& digest);
  std::optional<Bounds> reach_of(uint64_t events) const;
  std::optional<Excerpt> cut(Bounds bounds, bool with_types) const;

  const capture::Summary& summary_;
  size_t process_;
  bool is_usable_ = false;
  format::DeviceDigest devices_;
  std::vector<std::pair<format::SiteId, format::Holding>> outside_holders_;
  std::vector<format::KeptStretch> pieces_;  // by their starts; they may overlap
  std::deque<format::Encoder> encoded_;      // for those of the log that is left
  std::vector<format::LateEvent> late_events_;
};

}  // namespace gpumem::replay

// What each device's events have come to: when it was at its peaks, when its pool was at its
// fullest, and what lay outside the pool. The shim applies the events that it drops, and the
// analyzer goes on from there. The rules are those by which the analyzer reads a whole log.
#pragma once

#include <cstdint>

#include "gpumem/format/block_digest.h"
#include "gpumem/format/holding.h"

namespace gpumem::format {

// Times are the numbers of events, and 0 stands for none.
class DeviceDigest {
 public:
  struct Level {
    uint64_t now = 0;
    uint64_t peak = 0;
    uint64_t peak_time = 0;

    bool add(uint64_t change, uint64_t time) {
      now += change;
      if (now <= peak) return false;
      peak = now;
      peak_time = time;
      return true;
    }
  };
  struct Device {
    Level taken;  // from the driver
    Level in_use;
    uint64_t handed_out = 0;  // blocks
    uint64_t segments = 0;    // the bytes that are known to be the pool's by now
    // When the pool was at its largest, and then at its fullest.
    uint64_t fullest_segments = 0;
    uint64_t fullest_in_use = 0;
    uint64_t fullest_time = 0;
    // These lag behind by the changes that wait, and have no times.
    Level reserved;
    Level outside;
    bool has_pytorchs_outside = false;  // which is not counted
    bool has_late_segment = false;      // which was counted as outside

    void fields(auto&& visit) {
      visit(taken.now, taken.peak, taken.peak_time, in_use.now, in_use.peak, in_use.peak_time,
            handed_out, segments, fullest_segments, fullest_in_use, fullest_time, reserved.now,
            reserved.peak, outside.now, outside.peak, has_pytorchs_outside, has_late_segment);
    }
  };
  struct Failure {
    uint64_t time = 0;
    uint64_t handed_out = 0;  // by its device's pool

    void fields(auto&& visit) { visit(time, handed_out); }
  };

  static constexpr size_t kLongestWait = 1 << 14;

  // The event's site has to be among `sites`.
  [[gnu::always_inline]] void apply(const Event& event, uint64_t time, SiteRecords sites) {
    if (!event.has_site()) return;
    const Account account = sites[index_of(event.site)].account;
    const Holding change = change_of(event);
    if (!is_in_use(account)) return apply_drivers(event, time, sites);
    if (change.empty()) return;
    Device& device = devices_[device_of(account)];
    device.in_use.add(change.bytes, time);
    device.handed_out += event.type == EventType::allocation ? 1 : 0;
    if (std::pair(device.segments, device.in_use.now) <=
        std::pair(device.fullest_segments, device.fullest_in_use))
      return;
    device.fullest_segments = device.segments;
    device.fullest_in_use = device.in_use.now;
    device.fullest_time = time;
  }

  // An allocation shows that it is a pool's only at its first block, so the driver's changes wait.
  // This counts all but the last `most`.
  void settle(size_t most, SiteRecords sites) {
    const size_t due = waiting_.size() - std::min(waiting_.size(), most);
    for (size_t index = 0; index < due; ++index) count(waiting_[index], sites);
    if (due > 0) std::copy(waiting_.begin() + due, waiting_.end(), waiting_.begin());
    waiting_.truncate(waiting_.size() - due);
  }

  const Device& device(Account device) const { return devices_[device]; }
  const Failure& first_failure() const { return failures_[0]; }
  const Failure& last_failure() const { return failures_[1]; }
  // Calls visit(site, holding) with what each held when the most lay outside its device's pool.
  void each_outside_holder(SiteRecords sites, auto visit) {
    holders_.for_each([&](uint64_t index, const PeakHolding& held) {
      visit(static_cast<SiteId>(index + 1), held.at_peak(outside_peaks_[sites[index].account]));
    });
  }
  bool is_sound() const { return is_sound_; }

  Encoder encode(SiteRecords sites) {
    Encoder out;
    for (const Device& device : devices_) {
      const bool is_used = device.taken.peak + device.in_use.peak > 0;
      out.number(is_used ? 1 : 0);
      if (is_used) record::encode(device, out);
    }
    for (const Failure& failure : failures_) record::encode(failure, out);
    out.number(moving_).number(is_moving_segment_ ? 1 : 0).number(waiting_.size());
    for (const Change& change : waiting_) record::encode(change, out);
    holders_.for_each([&](uint64_t index, const PeakHolding& held) {
      const Holding at_peak = held.at_peak(outside_peaks_[sites[index].account]);
      if (held.now().empty() && at_peak.empty()) return;
      out.number(index).number(held.now().bytes).number(held.now().count);
      out.number(at_peak.bytes).number(at_peak.count);
    });
    return out;
  }

  // Into one that has had no events.
  bool decode(Bytes bytes, SiteRecords sites) {
    Decoder in(bytes);
    const auto is_drivers = [&](uint64_t index) {
      return index < sites.size() && is_device(sites[index].account);
    };
    for (Device& device : devices_) {
      if (in.number() != 0) device = record::decode<Device>(in);
    }
    for (Failure& failure : failures_) failure = record::decode<Failure>(in);
    moving_ = in.number();
    is_moving_segment_ = in.number() != 0;
    if (!waiting_.resize(in.below(kLongestWait + 1))) return false;
    for (Change& change : waiting_) {
      change = record::decode<Change>(in);
      if (!is_drivers(index_of(change.site))) return false;
    }
    while (in.remaining() > 0) {
      const uint64_t index = in.number();
      PeakHolding* held = is_drivers(index) ? holders_.emplace(index).first : nullptr;
      if (held == nullptr) return false;
      held->restore_now({in.number(), in.number()});
      held->restore_at_peak({in.number(), in.number()});
    }
    return in.ok();
  }

 private:
  struct Change {
    uint64_t size;
    uint64_t address;  // only of an allocation
    SiteId site;
    bool is_allocation;
    bool is_segment;

    void fields(auto&& visit) { visit(size, address, site, is_allocation, is_segment); }
  };

  [[gnu::noinline]] void apply_drivers(const Event& event, uint64_t time, SiteRecords sites) {
    const record::Site& site = sites[index_of(event.site)];
    if (event.type == EventType::failure) {
      failures_[1] = {time, is_device(site.account) ? devices_[site.account].handed_out : 0};
      if (failures_[0].time == 0) failures_[0] = failures_[1];
    }
    const Holding change = change_of(event);
    if (!is_device(site.account) || change.empty()) return;
    Device& device = devices_[site.account];
    const bool is_segment = site.role == Role::pool_segment;
    device.taken.add(change.bytes, time);
    if (is_segment) device.segments += change.bytes;
    if (event.type == EventType::move_out) {
      moving_ = event.address;
      is_moving_segment_ = is_segment;
    } else if (event.type == EventType::move_in) {
      if (is_segment && !is_moving_segment_ && !device.has_late_segment)
        device.has_late_segment = !adopt();
    } else {
      const bool is_allocation = change.count == 1;
      is_sound_ &= waiting_.push(
          {event.size, is_allocation ? event.address : 0, event.site, is_allocation, is_segment});
      if (waiting_.size() > 2 * kLongestWait) settle(kLongestWait, sites);
    }
  }

  bool adopt() {
    for (size_t index = waiting_.size(); index-- > 0;) {
      Change& change = waiting_[index];
      if (change.is_allocation && change.address == moving_) return change.is_segment = true;
    }
    return false;
  }

  void count(const Change& change, SiteRecords sites) {
    const record::Site& site = sites[index_of(change.site)];
    Device& device = devices_[site.account];
    const Holding added{change.size, 1};
    const Holding holding = change.is_allocation ? added : -added;
    if (change.is_segment) {
      device.reserved.add(holding.bytes, 0);
    } else if (site.maker == Maker::pytorch) {
      // PyTorch gives back what it got for a block that it could not complete, without a word.
      device.has_pytorchs_outside = true;
    } else if (PeakHolding* held = holders_.emplace(index_of(change.site)).first) {
      held->add(holding, outside_peaks_[site.account]);
      if (device.outside.add(holding.bytes, 0)) ++outside_peaks_[site.account];
    } else {
      is_sound_ = false;
    }
  }

  Device devices_[kMaxDevices];
  uint64_t outside_peaks_[kMaxDevices] = {};  // how often each has had a new one
  FlatMap<PeakHolding> holders_;              // outside, by the site's index
  Vec<Change> waiting_;
  Failure failures_[2];
  uint64_t moving_ = 0;
  bool is_moving_segment_ = false;
  bool is_sound_ = true;  // not if memory ran out
};

}  // namespace gpumem::format

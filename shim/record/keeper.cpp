#include "shim/record/keeper.h"

#include "gpumem/base/files.h"
#include "gpumem/format/folder.h"

namespace gpumem::shim {

using format::DigestState;
using format::Encoder;

namespace {

// More than a block or a late event usually takes in the file.
constexpr uint64_t kBytesForEach = 40;
// The first steps have what comes only once, such as the search for an algorithm.
constexpr uint64_t kLongestStart = uint64_t{4} << 20;

// The old file and the new one are both there for a moment.
uint64_t on_disk(uint64_t bytes) { return 2 * bytes; }

}  // namespace

void Keeper::add_site(const format::record::Site& site) {
  if (format::is_in_use(site.account)) need();
  if (state_ == DigestState::kept && !sites_.push(site)) state_ = DigestState::failed;
}

void Keeper::note_closed(uint64_t segment, const format::Totals& totals) {
  live_blocks_ = 0;
  for (format::Account device = 0; device < format::kMaxDevices; ++device) {
    const format::Counters& taken = totals.counters(device);
    const format::Counters& in_use = totals.counters(format::in_use_of(device));
    const bool has_risen[] = {std::exchange(peaks_[device][0], taken.peak) != taken.peak,
                              std::exchange(peaks_[device][1], in_use.peak) != in_use.peak};
    if (has_risen[in_use.peak > 0 ? 1 : 0]) claims_[kPeaks + device].move_to(segment);
    live_blocks_ += taken.allocations - taken.frees + in_use.allocations - in_use.frees;
  }
  const uint64_t failures = totals.sum(&format::Counters::failures);
  if (failures_ == 0 && failures > 0) claims_[kFirstFailure].move_to(segment);
  if (std::exchange(failures_, failures) != failures) claims_[kLastFailure].move_to(segment);
  if (std::exchange(has_pool_failure_, false)) claims_[kLastPoolFailure].move_to(segment);
  claims_[kStart].segment = 1;
}

uint64_t Keeper::room_needed(uint64_t budget) const {
  if (!is_keeping()) return 0;
  uint64_t bytes = on_disk(file_size_) + std::min(kBytesForEach * live_blocks_, budget / 6);
  for (const Segment& segment : segments_) bytes += segment.is_spared ? segment.size : 0;
  return bytes;
}

void Keeper::take(uint64_t segment, uint64_t size, uint64_t room) {
  if (!is_needed_) state_ = DigestState::not_begun;
  if (!segments_.push({segment, size, false})) {
    state_ = DigestState::failed;
    unlink(format::segment_path(stem_.c_str(), segment).c_str());
  }
  if (state_ == DigestState::kept) state_ = digest(segment, room);
  if (state_ != DigestState::kept && !std::exchange(has_given_up_, true)) give_up();
}

void Keeper::sweep() {
  for (size_t index = segments_.size(); index-- > 0;) {
    if (segments_[index].is_spared) continue;
    unlink(format::segment_path(stem_.c_str(), segments_[index].number).c_str());
    segments_.erase(index);
  }
}

DigestState Keeper::digest(uint64_t segment, uint64_t room) {
  const uint64_t from = events_;
  if (!apply_segment(segment)) return DigestState::failed;
  for (format::Account device = 0; device < format::kMaxDevices; ++device) {
    if (devices_.device(device).fullest_time > from) claims_[kFullest + device].move_to(segment);
  }
  devices_.settle(std::min<uint64_t>(format::DeviceDigest::kLongestWait, room / 512), sites());
  Encoder blocks = blocks_.encode();
  const Encoder devices = devices_.encode(sites());
  if (!blocks.ok() || !blocks_.is_sound || !devices_.is_sound()) return DigestState::failed;
  const uint64_t own = on_disk(blocks.bytes().size() + devices.bytes().size());
  if (own > room / 2) return DigestState::too_large;
  share_out(segment, from, room - own);
  encoded_blocks_ = std::move(blocks);

  const auto is_listed = [&](const Claim& claim) {
    return claim.first != 0 && !is_within_another(claim);
  };
  Encoder body;
  body.block(devices).number(std::ranges::count_if(claims_, is_listed) + 1);
  for (const Claim& claim : claims_) {
    if (!is_listed(claim)) continue;
    format::record::encode(
        format::KeptStretch{claim.first, claim.last, claim.from, claim.until, claim.blocks.bytes()},
        body);
  }
  format::record::encode(format::KeptStretch{segment + 1, 0, events_, 0, encoded_blocks_.bytes()},
                         body);
  body.number(late_events_.size());
  for (const format::LateEvent& event : late_events_) format::record::encode(event, body);
  return write(body) ? DigestState::kept : DigestState::failed;
}

// Anybody may have changed the file since it was written.
bool Keeper::apply_segment(uint64_t segment) {
  Vec<char> file;
  format::SegmentHeader header{};
  if (!read_file(format::segment_path(stem_.c_str(), segment).c_str(), file,
                 format::kMaxSegmentSize) ||
      file.size() < sizeof header)
    return false;
  std::memcpy(&header, file.data(), sizeof header);
  const size_t size = header.committed & UINT32_MAX;
  if (size > file.size() - sizeof header) return false;
  const format::Bytes bytes = format::as_bytes(file).subspan(sizeof header, size);
  if (format::checksum(bytes) != header.committed >> 32) return false;

  format::Decoder in(bytes);
  // Scopes may come before the log begins.
  uint64_t number = format::Decoder(in.block()).number();
  if (segment > 1 && number != events_) return false;
  const uint64_t last_end = std::ranges::max_element(claims_, {}, &Claim::until)->until;
  const format::SiteRecords known = sites();
  format::EventCursor cursor;
  for (format::Event event{}; in.remaining() > 0;) {
    if (!cursor.decode(in, event) || (event.has_site() && index_of(event.site) >= known.size()))
      return false;
    devices_.apply(event, ++number, known);
    const uint64_t since = blocks_.apply(event, number, known);
    if (since <= last_end &&
        !late_events_.push({number, since, event.type, event.site, event.size, event.address}))
      return false;
  }
  events_ = number;
  return in.ok();
}

bool Keeper::wants(size_t claim, uint64_t segment, uint64_t room) const {
  const uint64_t moment = claims_[claim].segment;
  if (claim == kStart && segment > 1) {
    uint64_t bytes = 0;
    for (const Segment& one : segments_) bytes += one.size;
    return bytes <= std::min(kLongestStart, room / 4);
  }
  const uint64_t margin = claim < kFullest ? 1 : 0;
  return moment != 0 && segment + margin >= moment && segment <= moment + margin;
}

// Of those segments that no other claim has paid for.
uint64_t Keeper::cost_of(uint64_t first, uint64_t last) const {
  uint64_t bytes = 0;
  for (const Segment& segment : segments_) {
    if (first <= segment.number && segment.number <= last && !segment.is_spared)
      bytes += segment.size;
  }
  return bytes;
}

// `segment` has the events after `from`, and encoded_blocks_ is still of those before it.
void Keeper::share_out(uint64_t segment, uint64_t from, uint64_t room) {
  for (Segment& one : segments_) one.is_spared = false;
  for (size_t index = 0; index <= kStart; ++index) {
    Claim& claim = claims_[index];
    const auto cost = [&](uint64_t first, uint64_t last, const Encoder& blocks) {
      const auto is_late = [&](const format::LateEvent& one) { return one.bears_on(claim.until); };
      const uint64_t late = last < segment ? std::ranges::count_if(late_events_, is_late) : 0;
      const auto is_same = [&](const Claim& one) { return one.first == first && one.last == last; };
      if (std::any_of(claims_, &claim, is_same)) return uint64_t{0};
      return cost_of(first, last) + on_disk(blocks.bytes().size() + kBytesForEach * late);
    };
    const bool is_wanted = wants(index, segment, room);
    if (is_wanted && claim.first != 0 && claim.last + 1 == segment &&
        cost(claim.first, segment, claim.blocks) <= room) {
      claim.last = segment;
      claim.until = events_;
    } else if (is_wanted && segment <= claim.segment) {
      claim = {claim.segment, segment, segment, from, events_, {}};
      claim.blocks.raw(encoded_blocks_.bytes());
    }
    if (claim.first == 0) continue;
    const uint64_t bytes = cost(claim.first, claim.last, claim.blocks);
    if (bytes > room || !claim.blocks.ok()) {
      claim = {.segment = claim.segment, .blocks = {}};
      continue;
    }
    room -= bytes;
    for (Segment& one : segments_) one.is_spared |= claim.has(one.number);
  }
  uint64_t ends[kStart + 1];
  size_t count = 0;
  for (const Claim& claim : claims_) {
    if (claim.first != 0) ends[count++] = claim.until;
  }
  const auto stale = std::ranges::remove_if(late_events_, [&](const format::LateEvent& event) {
    return std::none_of(ends, ends + count, [&](uint64_t until) { return event.bears_on(until); });
  });
  late_events_.truncate(late_events_.size() - stale.size());
}

// Of two that are the same, the first stands for both.
bool Keeper::is_within_another(const Claim& claim) const {
  return std::ranges::any_of(claims_, [&](const Claim& other) {
    const bool is_same = other.first == claim.first && other.last == claim.last;
    return is_same ? &other < &claim : other.has(claim.first) && other.has(claim.last);
  });
}

bool Keeper::write(const Encoder& body) {
  const auto bytes_of = [](const auto& value) {
    return format::Bytes(reinterpret_cast<const uint8_t*>(&value), sizeof value);
  };
  Encoder file;
  format::record::encode(format::DigestHead{state_}, file.raw(bytes_of(format::kDigestSignature)));
  file.raw(body.bytes());
  file.raw(bytes_of(format::checksum(file.bytes())));
  const Text path = format::digest_path(stem_.c_str());
  const Text part = Text::format("%s.part", path.c_str());
  file_size_ = file.bytes().size();
  if (!body.ok() || !file.ok() ||
      !create_file(part.c_str(), {reinterpret_cast<const char*>(file.bytes().data()), file_size_}))
    return false;
  if (rename(part.c_str(), path.c_str()) == 0) return true;
  unlink(part.c_str());
  return false;
}

void Keeper::give_up() {
  unlink(format::digest_path(stem_.c_str()).c_str());
  write({});
  for (Segment& segment : segments_) segment.is_spared = false;
  for (Claim& claim : claims_) claim = {};
  blocks_ = {};
  encoded_blocks_ = {};
  late_events_ = {};
  sites_ = {};
}

}  // namespace gpumem::shim

#include "analyzer/capture/event_packer.h"

#include "analyzer/capture/packed_events.h"
#include "analyzer/capture/words.h"
#include "analyzer/capture/zstd_frame.h"

namespace gpumem::capture {
namespace {

constexpr uint64_t kNoKey = UINT64_MAX;

}  // namespace

// A form is known by its bytes in the log, so most events need not be decoded. Its key has the site
// and the size, if those take up to seven bytes, and then the type.
inline EventPacker::Parts EventPacker::parts_of(const uint8_t* event, const uint8_t* end,
                                                Tally& before) {
  if (end - event <= ptrdiff_t{3 * kWord}) return decoded_parts({event, end}, kNoKey);
  const uint64_t wait = word_at(event + 1);
  const uint64_t wait_ends = ends_in(wait);
  if (wait_ends == 0) return decoded_parts({event, end}, kNoKey);

  const uint8_t* site = event + 1 + size_up_to(wait_ends);
  const uint64_t site_ends = ends_in(word_at(site)) & kMasksByWidth[kWord - 1];
  const uint64_t size_ends = site_ends & (site_ends - 1);
  if (size_ends == 0) return decoded_parts({event, end}, kNoKey);

  const uint64_t key = bytes_up_to(size_ends, word_at(site)) << 8 | *event;
  const uint8_t* address = site + size_up_to(size_ends);
  const uint64_t address_ends = ends_in(word_at(address));
  if (address_ends == 0 || has_extras(format::EventType{*event}))
    return decoded_parts({event, end}, key);
  if (before.follower >= tallies_.size() || tallies_[before.follower].key != key) [[unlikely]] {
    const uint32_t* form = numbers_.find(key);
    if (form == nullptr) return decoded_parts({event, end}, key);
    before.follower = *form;
  }
  return {address + size_up_to(address_ends), before.follower, number_up_to(wait_ends, wait),
          number_up_to(address_ends, word_at(address))};
}

// Of the first event in those bytes. A form that has no key is new each time.
EventPacker::Parts EventPacker::decoded_parts(format::Bytes bytes, uint64_t key) {
  format::Decoder in(bytes);
  format::Event event{};
  if (bytes[0] >= format::kEventTypes || !format::EventCursor().decode(in, event) ||
      event.time >> kMostWaitBits != 0)
    return {};
  Parts parts{bytes.data() + bytes.size() - in.remaining(), 0, event.time, event.address};
  if (event.type < format::EventType::untidy)
    parts.address = event.address << 1 ^ -(event.address >> 63);
  if (has_extras(event.type)) extras_.number(std::exchange(parts.address, 0));
  if (event.type == format::EventType::placement) extras_.block(event.payload);

  if (const uint32_t* known = key != kNoKey ? numbers_.find(key) : nullptr) {
    parts.form = *known;
    return parts;
  }
  if (forms_.size() == kMostForms) return {};
  parts.form = static_cast<uint32_t>(forms_.size());
  if (key != kNoKey && numbers_.set(key, parts.form) == nullptr) throw std::bad_alloc();
  forms_.push_back({event.type, event.site, event.size});
  tallies_.push_back({key});
  return parts;
}

[[gnu::flatten]] bool EventPacker::split(format::Bytes events, int shift) {
  begin(events.size() / kShortestEvent);
  // Copies, because a store through a byte pointer makes the compiler reload the members.
  const uint8_t* next = events.data();
  const uint8_t* const end = next + events.size();
  uint32_t* const order = order_.get();
  uint64_t* const addresses = addresses_.get();
  uint8_t* const classes = classes_.get();
  uint8_t* bits = bits_.get();
  uint64_t pending = 0;
  uint64_t pending_count = 0;
  size_t count = 0;
  Tally none{kNoKey};
  Tally* before = &none;
  for (; next != end; ++count) {
    const Parts parts = parts_of(next, end, *before);
    const uint64_t wait = parts.wait >> shift;
    if (parts.end == nullptr || wait << shift != parts.wait) return false;
    next = parts.end;
    order[count] = parts.form;
    addresses[count] = parts.address;
    Tally& tally = tallies_[parts.form];
    before = &tally;
    tally.address_bits |= parts.address;

    const uint8_t wait_class = class_of_wait(wait);
    const auto difference = static_cast<uint8_t>(wait_class - tally.wait.usual());
    tally.wait.add(wait_class);
    classes[count] = difference;
    pending |= (wait & kWaitClasses[wait_class].mask) << pending_count;
    pending_count += kWaitClasses[wait_class].bits;
    put_word(bits, pending);
    bits += pending_count / 8;
    pending >>= pending_count & ~uint64_t{7};
    pending_count %= 8;
  }
  count_ = count;
  bit_count_ = 8 * (bits - bits_.get()) + pending_count;
  return true;
}

// These two work in place, and the first needs the order as it was.
format::Bytes EventPacker::narrow_addresses() {
  auto* const start = reinterpret_cast<uint8_t*>(addresses_.get());
  uint8_t* next = start;
  const std::span tallies = tallies_;
  const uint32_t* form = order_.get();
  for (const uint64_t address : std::span(addresses_.get(), count_)) {
    put_word(next, address);
    next += tallies[*form++].width;
  }
  return {start, next};
}

format::Bytes EventPacker::narrow_order() {
  const size_t width = width_of_order(forms_.size());
  auto* const start = reinterpret_cast<uint8_t*>(order_.get());
  uint8_t* next = start;
  for (const uint32_t form : std::span(order_.get(), count_)) {
    std::memcpy(next, &form, sizeof form);
    next += width;
  }
  return {start, next};
}

void EventPacker::begin(size_t most_events) {
  numbers_.clear();
  forms_.clear();
  tallies_.clear();
  extras_ = {};
  if (most_events < room_) return;
  const size_t room = std::bit_ceil(most_events + 1);
  order_ = std::make_unique_for_overwrite<uint32_t[]>(room);
  addresses_ = std::make_unique_for_overwrite<uint64_t[]>(room);
  classes_ = std::make_unique_for_overwrite<uint8_t[]>(room);
  bits_ = std::make_unique_for_overwrite<uint8_t[]>(room * kMostWaitBits / 8 + kWord);
  room_ = room;
}

std::optional<format::Encoder> EventPacker::pack(format::Bytes segment) {
  format::Decoder in(segment);
  format::Encoder text;
  text.block(in.block());
  if (!in.ok() || segment.size() > format::kLargestPacked) return std::nullopt;
  // A snapshot's times, or an earlier release's, are no whole ticks.
  const format::Bytes events = segment.last(in.remaining());
  const int shift = split(events, format::kTickBits) ? format::kTickBits : 0;
  if (shift == 0 && !split(events, 0)) return std::nullopt;
  for (size_t index = 0; const Form& form : forms_) {
    Tally& tally = tallies_[index++];
    tally.width = static_cast<uint8_t>((std::bit_width(tally.address_bits) + 7) / 8);
    text.id(form.type).id(form.site).number(form.size).number(tally.width);
  }
  text.number(shift);
  // The forms' widths could take the text past what a reader accepts.
  if (text.bytes().size() > format::kLargestPacked) return std::nullopt;

  const format::Bytes addresses = narrow_addresses();
  format::Encoder out;
  out.number(count_).number(forms_.size()).block(frame_of(text.bytes()));
  out.block(frame_of(narrow_order(), Content::long_repeats)).block(frame_of(extras_.bytes()));
  out.block(frame_of(addresses, Content::long_repeats));
  out.block(frame_of({classes_.get(), count_}, Content::no_repeats));
  out.block(format::Bytes(bits_.get(), (bit_count_ + 7) / 8));
  if (!text.ok() || !extras_.ok() || !out.ok()) throw std::bad_alloc();
  return out;
}

}  // namespace gpumem::capture

// A segment's events, packed and read back.
#include <random>

#include "analyzer/capture/event_packer.h"
#include "analyzer/capture/packed_events.h"
#include "test/unit/catch.h"

using namespace gpumem;
using format::Event;
using format::EventType;

namespace {

constexpr uint64_t kStart = 1000;
constexpr uint8_t kOpening[] = {1, 2, 3};
constexpr uint8_t kPayload[] = {0x80, 0, 0xff, 7};

std::vector<uint8_t> segment_of(const std::vector<Event>& events) {
  std::vector<uint8_t> bytes{3, 1, 2, 3};
  format::EventCursor cursor{kStart, 0};
  for (const Event& event : events)
    cursor.encode(event, [&](uint8_t byte) { bytes.push_back(byte); });
  return bytes;
}

// Empty if they are refused.
std::vector<uint8_t> pack(const std::vector<uint8_t>& segment) {
  const std::optional<format::Encoder> packed = capture::EventPacker().pack(segment);
  if (!packed) return {};
  return {packed->bytes().begin(), packed->bytes().end()};
}

std::vector<Event> read(capture::PackedEvents& reader, capture::Wanted wanted = {}) {
  reader.start(wanted, kStart, 0);
  std::vector<Event> events;
  std::vector<capture::NumberedEvent> batch(100);
  while (const size_t count = reader.read(batch)) {
    for (const Event& event : std::span(batch).first(count)) events.push_back(event);
  }
  return events;
}

// Of every type, with numbers of every length.
std::vector<Event> varied_events(size_t forms, size_t count) {
  std::mt19937_64 random(forms);
  const auto number = [&](int bits) { return random() >> (63 - random() % bits); };
  std::vector<Event> events;
  uint64_t time = kStart;
  for (size_t index = 0; index < count; ++index) {
    Event event = index >= forms ? events[random() % forms]
                                 : Event{static_cast<EventType>(1 + index % 24),
                                         static_cast<format::SiteId>(number(31)), 0, number(64), 0};
    event.time = time += number(56);
    event.address = number(64);
    if (event.type == EventType::placement) event.payload = {kPayload, random() % 5};
    events.push_back(event);
  }
  return events;
}

std::vector<Event> distinct_sizes(size_t count) {
  std::vector<Event> events(count);
  for (uint64_t index = 0; index < count; ++index)
    events[index] = {EventType::allocation, format::SiteId{1}, kStart + index, index, 512 * index};
  return events;
}

bool are_same(const Event& one, const Event& other, capture::Wanted wanted) {
  const bool has_time = wanted.times || one.type == EventType::failure;
  const bool has_address = wanted.addresses || one.type == EventType::scope_close;
  return one.type == other.type && one.site == other.site && one.size == other.size &&
         (!has_time || one.time == other.time) && (!has_address || one.address == other.address) &&
         (one.type != EventType::placement || std::ranges::equal(one.payload, other.payload));
}

void check_round_trip(const std::vector<Event>& events, capture::Wanted wanted = {}) {
  const std::vector<uint8_t> packed = pack(segment_of(events));
  capture::PackedEvents reader;
  REQUIRE(std::ranges::equal(reader.open(packed).value_or(format::Bytes()), kOpening));
  CHECK(std::ranges::equal(events, read(reader, wanted), [&](const auto& one, const auto& other) {
    return are_same(one, other, wanted);
  }));
  CHECK(reader.was_whole());
}

}  // namespace

TEST_CASE("packing loses nothing of an event that is wanted") {
  const capture::Wanted wanted{GENERATE(true, false), GENERATE(true, false)};
  for (const size_t forms : {1, 5, 24, 3000}) {
    for (const size_t count : {0, 1, 5000}) check_round_trip(varied_events(forms, count), wanted);
  }
}

TEST_CASE("times in whole ticks take fewer bytes, and one that is not whole loses nothing") {
  std::vector<Event> events = distinct_sizes(4000);
  for (Event& event : events) event.time = kStart + (event.size * 1000 << format::kTickBits);
  check_round_trip(events);
  const size_t in_ticks = pack(segment_of(events)).size();
  ++events.back().time;
  check_round_trip(events);
  CHECK(8 * (pack(segment_of(events)).size() - in_ticks) > (format::kTickBits - 1) * events.size());
}

TEST_CASE("a form's number takes one, two or three bytes, and past that a segment is refused") {
  for (const size_t forms : {256, 257, 65'536, 65'537}) check_round_trip(distinct_sizes(forms));
  CHECK(pack(segment_of(distinct_sizes(capture::kMostForms + 1))).empty());
}

TEST_CASE("a segment that could not be given back is not packed") {
  std::vector<Event> events = distinct_sizes(50);
  std::vector<uint8_t> segment = segment_of(events);
  segment.pop_back();
  CHECK(pack(segment).empty());
  events[20].type = EventType{format::kEventTypes};
  CHECK(pack(segment_of(events)).empty());
  events = distinct_sizes(50);
  events[20].time = 0;
  CHECK(pack(segment_of(events)).empty());
}

TEST_CASE("a step that repeats costs little more than the noise in its times") {
  constexpr size_t kEvents = 2000;
  constexpr size_t kSteps = 50;
  std::mt19937_64 random(kEvents);  // NOLINT(*-random-generator-seed): it must repeat
  std::vector<Event> step = distinct_sizes(kEvents);
  for (Event& event : step) event.address = random() >> 20;
  std::vector<Event> events;
  uint64_t time = kStart;
  const auto size_with = [&](size_t steps) {
    while (events.size() < steps * kEvents) {
      Event& event = events.emplace_back(step[events.size() % kEvents]);
      // A wait of its own, and ten bits of noise.
      event.time = time += 1024 * (2 + event.size % 6) + random() % 1024;
    }
    return pack(segment_of(events)).size();
  };
  const size_t first = size_with(2);
  const size_t bits = 8 * (size_with(2 + kSteps) - first);
  CHECK(bits >= 10 * kSteps * kEvents);
  CHECK(bits < 11.5 * kSteps * kEvents);
}

// As a file could be whose checksum was made to fit.
TEST_CASE("nonsense gives the same number of events, whatever is wanted of them") {
  const std::vector<uint8_t> whole = pack(segment_of(varied_events(30, 200)));
  size_t noticed = 0;
  for (size_t offset = 0; offset < whole.size(); ++offset) {
    std::vector<uint8_t> packed = whole;
    packed[offset] ^= 1U << offset % 8;
    capture::PackedEvents reader;
    if (!reader.open(packed)) continue;
    const size_t count = read(reader).size();
    noticed += reader.was_whole() ? 0 : 1;
    REQUIRE(reader.open(packed));
    REQUIRE(read(reader, {false, false}).size() == count);
    REQUIRE_FALSE(reader.open(std::span(whole).first(offset)));
  }
  CHECK(noticed > 0);
}

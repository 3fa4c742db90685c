#include "analyzer/capture/packed_events.h"

#include "analyzer/capture/words.h"
#include "analyzer/capture/zstd_frame.h"

namespace gpumem::capture {

size_t PackedEvents::Column::size() const { return bytes.size() - kWord; }

std::optional<format::Bytes> PackedEvents::open(format::Bytes packed) {
  format::Decoder in(packed);
  events_ = in.below(format::kLargestPacked / kShortestEvent + 1);
  const uint32_t forms = in.below(kMostForms + 1);
  if (!read_frame(in.block(), format::kLargestPacked, text_)) return std::nullopt;
  for (Column* column : {&order_, &extras_, &addresses_, &classes_, &bits_}) {
    column->stored = in.block();
    column->next = 0;
  }
  format::Decoder text(text_);
  const format::Bytes opening = text.block();
  return in.ok() && read_forms(text, forms) ? std::optional(opening) : std::nullopt;
}

bool PackedEvents::read_forms(format::Decoder in, uint32_t count) {
  forms_.clear();
  while (forms_.size() < count) {
    const auto type = static_cast<format::EventType>(in.below(format::kEventTypes));
    const format::SiteId site{in.below(UINT32_MAX)};
    const uint64_t size = in.number();
    const auto width = static_cast<uint8_t>(in.below(has_extras(type) ? 1 : kWord + 1));
    if (type == format::EventType{}) return false;
    forms_.push_back({type, width, {}, site, size});
  }
  shift_ = in.remaining() > 0 ? in.below(format::kTickBits + 1) : 0;
  return in.ok() && in.remaining() == 0;
}

void PackedEvents::start(Wanted wanted, uint64_t time, uint64_t number) {
  wanted_ = wanted;
  wanted_.times |= std::ranges::count(forms_, format::EventType::failure, &Form::type) > 0;
  cursor_ = {time, 0};
  number_ = number;
  is_unpacked_ = is_damaged_ = false;
}

void PackedEvents::unpack_columns() {
  const auto unpack = [&](Column& column, size_t limit) {
    if (read_frame(column.stored, limit, column.bytes, kWord)) return;
    is_damaged_ = true;
    column.bytes.assign(kWord, 0);
  };
  unpack(order_, events_ * width_of_order(forms_.size()));
  unpack(extras_, format::kLargestPacked);
  next_extra_ = format::Decoder({extras_.bytes.data(), extras_.size()});
  if (wanted_.addresses) unpack(addresses_, events_ * kWord);
  if (!wanted_.times) return;
  unpack(classes_, events_);
  is_damaged_ |= classes_.size() != events_;
  classes_.bytes.resize(events_ + kWord);
  bits_.bytes.resize(bits_.stored.size() + kWord);
  std::ranges::copy(bits_.stored, bits_.bytes.begin());
}

size_t PackedEvents::read(std::span<NumberedEvent> into) {
  if (!std::exchange(is_unpacked_, true)) unpack_columns();
  const size_t left = (order_.size() - order_.next) / width_of_order(forms_.size());
  const std::span events = into.first(read_order(into.first(std::min(into.size(), left))));
  if (wanted_.addresses) read_addresses(events);
  if (wanted_.times) read_times(events);
  return events.size();
}

bool PackedEvents::was_whole() const {
  return !is_damaged_ && order_.next == events_ * width_of_order(forms_.size()) &&
         next_extra_.ok() && next_extra_.remaining() == 0 &&
         (!wanted_.addresses || addresses_.next == addresses_.size()) &&
         (!wanted_.times || (bits_.next + 7) / 8 == bits_.size());
}

// These work on copies, because a store to an event makes the compiler reload the members.
size_t PackedEvents::read_order(std::span<NumberedEvent> events) {
  const std::span<const Form> forms = forms_;
  const size_t width = width_of_order(forms.size());
  const uint64_t mask = kMasksByWidth[width];
  const uint8_t* next = order_.bytes.data() + order_.next;
  uint64_t number = number_;
  for (NumberedEvent& event : events) {
    const size_t index = word_at(next) & mask;
    if (index >= forms.size()) [[unlikely]]
      break;
    next += width;
    const Form& form = forms[index];
    event.type = form.type;
    event.site = form.site;
    event.time = 0;
    event.size = form.size;
    event.address = 0;
    event.number = ++number;
    event.form = static_cast<uint32_t>(index + 1);
    if (has_extras(form.type)) [[unlikely]]
      read_extras(event);
  }
  order_.next = next - order_.bytes.data();
  const size_t count = number - number_;
  number_ = number;
  return count;
}

void PackedEvents::read_extras(NumberedEvent& event) {
  event.address = next_extra_.number();
  if (event.type == format::EventType::placement) event.payload = next_extra_.block();
}

void PackedEvents::read_addresses(std::span<NumberedEvent> events) {
  const Form* const forms = forms_.data();
  const uint8_t* const bytes = addresses_.bytes.data();
  const size_t size = addresses_.size();
  size_t next = addresses_.next;
  uint64_t address = cursor_.address;
  for (NumberedEvent& event : events) {
    const size_t width = forms[event.form - size_t{1}].width;
    const uint64_t step = word_at(bytes + std::min(next, size)) & kMasksByWidth.data()[width];
    next += width;
    if (event.type < format::EventType::untidy) {
      event.address = address += step >> 1 ^ -(step & 1);
    } else {
      event.address |= step;
    }
  }
  cursor_.address = address;
  addresses_.next = next;
}

void PackedEvents::read_times(std::span<NumberedEvent> events) {
  Form* const forms = forms_.data();
  const uint8_t* classes = classes_.bytes.data() + classes_.next;
  const uint8_t* const bits = bits_.bytes.data();
  const size_t size = bits_.size();
  const uint32_t shift = shift_;
  size_t bit = bits_.next;
  uint64_t time = cursor_.time;
  for (NumberedEvent& event : events) {
    UsualWait& usual = forms[event.form - size_t{1}].wait;
    const auto wait_class = static_cast<uint8_t>(*classes++ + usual.usual());
    usual.add(wait_class);
    const WaitClass& wait = kWaitClasses[wait_class];
    const uint64_t noise = word_at(bits + std::min(bit / 8, size)) >> bit % 8 & wait.mask;
    time += (wait.least + noise) << shift;
    bit += wait.bits;
    event.time = time;
  }
  cursor_.time = time;
  classes_.next += events.size();
  bits_.next = bit;
}

}  // namespace gpumem::capture

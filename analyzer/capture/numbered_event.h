// An event as the analyses get it.
#pragma once

#include <vector>

#include "gpumem/format/log.h"

namespace gpumem::capture {

struct NumberedEvent : format::Event {
  uint64_t number;  // among all of its process's, dropped or not, from 1
  // In a packed segment, events of one form have the same type, site and size. Elsewhere it is 0.
  uint32_t form = 0;
};

// The fields that cost the most to decode. One that is not wanted may be left at 0, except for a
// failure's time and a scope_close's address.
struct Wanted {
  bool times = true;
  bool addresses = true;
};

// Calls visit(event). Inlined, that is compiled apart for allocations and for frees, so that one
// branch stands for all of the visitor's tests of the type.
void by_type(const NumberedEvent& event, auto&& visit) {
  const auto as = [&](format::EventType type) {
    return NumberedEvent{
        {type, event.site, event.time, event.size, event.address}, event.number, event.form};
  };
  if (event.type == format::EventType::allocation) return visit(as(format::EventType::allocation));
  if (event.type == format::EventType::free) return visit(as(format::EventType::free));
  visit(event);
}

// Saves looking up the same thing for each event of a form. Clear it at each opening.
template <class T>
class ByForm {
 public:
  // Null is not remembered.
  T* find(const NumberedEvent& event, auto look_up) {
    if (T* found = known(event)) [[likely]]
      return found;
    return remember(event.form, look_up());
  }
  T* known(const NumberedEvent& event) const {
    return event.form < found_.size() ? found_[event.form] : nullptr;
  }
  void clear() { found_.clear(); }

 private:
  [[gnu::noinline]] T* remember(uint32_t form, T* found) {
    if (form == 0) return found;
    if (form >= found_.size()) found_.resize(form + 1);
    return found_[form] = found;
  }

  std::vector<T*> found_;
};

}  // namespace gpumem::capture

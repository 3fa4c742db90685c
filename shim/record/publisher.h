// Keeps the live counters (gpumem/format/shared_counters.h): in shared memory once it is open, and
// until then, or if there is none to be had, in the process's own.
#pragma once

#include <span>

#include "gpumem/base/text.h"
#include "gpumem/format/shared_counters.h"

namespace gpumem::shim {

class Publisher {
 public:
  // A failure sets errno.
  bool open(const char* nonce, const char* summary_path);

  bool is_open() const { return shared_ != &own_; }

  format::SharedCounters& live() const { return *shared_; }
  void publish(std::span<const format::DeviceIdentity> devices) const;

  // Async-signal-safe.
  void withdraw() const;

 private:
  format::SharedCounters* shared_ = &own_;
  Text path_;
  format::SharedCounters own_{};
};

}  // namespace gpumem::shim

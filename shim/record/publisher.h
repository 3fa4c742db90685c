// Publishes the live counters in shared memory (gpumem/format/shared_counters.h). When there is
// no shared memory to be had, it does nothing.
#pragma once

#include <span>

#include "gpumem/base/text.h"
#include "gpumem/format/shared_counters.h"

namespace gpumem::shim {

class Publisher {
 public:
  // A failure sets errno.
  bool open(const char* nonce, const char* summary_path);

  void publish(format::Account account, const format::Counters& counters) {
    if (shared_ != nullptr) shared_->account(account).publish(counters);
  }
  void publish(std::span<const format::DeviceIdentity> devices);
  void mark_unreliable();

  // Async-signal-safe.
  void withdraw() const;

 private:
  format::SharedCounters* shared_ = nullptr;
  Text path_;
};

}  // namespace gpumem::shim

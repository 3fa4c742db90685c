// A signal that was sent to our whole process group (Ctrl-C, killpg, a scheduler) has reached the
// program already; one that was sent to us alone must be passed on. Nothing in a signal tells the
// two apart, so an idle second process stands in the group, and we ask whether it got one too.
#pragma once

#include <optional>

#include "analyzer/launch/helper_process.h"

namespace gpumem::launch {

class SignalWitness {
 public:
  // All signals must be blocked.
  SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  bool also_received(int signal) const;
  pid_t pid() const { return helper_ ? helper_->pid() : -1; }

 private:
  std::optional<HelperProcess> helper_;
  int socket_ = -1;
};

}  // namespace gpumem::launch

// A second process of gpumem's own, which holds none of the program's descriptors and never
// outlives us.
#pragma once

#include <sys/types.h>

#include <functional>

namespace gpumem::launch {

class HelperProcess {
 public:
  // Does the work in a fork that goes by `name`, with the descriptor `kept` alone. All signals must
  // be blocked, and stay so there. The PID is negative if no process could be started.
  HelperProcess(const char* name, const std::function<void()>& work, int kept = -1);
  HelperProcess(const HelperProcess&) = delete;
  HelperProcess& operator=(const HelperProcess&) = delete;
  // Kills it. One that is stuck in a driver cannot die yet, and is not waited for.
  ~HelperProcess();

  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
};

// Closes all descriptors from `first` on, except `kept`.
void close_descriptors(int first, int kept = -1);

}  // namespace gpumem::launch

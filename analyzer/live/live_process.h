// A running process's counters, read from shared memory (gpumem/format/shared_counters.h).
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/live/device.h"
#include "gpumem/format/shared_counters.h"

namespace gpumem::live {

class LiveProcess {
 public:
  // Throws an error that says why there are no counters to read.
  static LiveProcess open(int pid);

  // Every process whose counters we may read, by PID.
  static std::vector<LiveProcess> all();

  int pid() const { return static_cast<int>(shared_->pid); }
  // Where the counters of a version 1 process end, the rest reads as zeros.
  const format::SharedCounters& shared() const { return *shared_; }
  // Throws if the process is stopped in the middle of an update.
  format::Counters read(format::Account account) const;
  // Nothing if it is still in the middle of one at the deadline.
  std::optional<format::Counters> try_read(format::Account account,
                                           std::chrono::steady_clock::time_point deadline) const;

  // All that the process can see, by its own ordinals.
  std::vector<Device> devices() const;
  std::string summary_path() const;
  bool unreliable() const { return shared_->unreliable != 0; }
  // By a signal or a debugger.
  bool stopped() const;

  // Requests, which the process applies when it next runs. They throw if it takes none.
  // Without a device: every device, and managed, pinned and imported memory.
  void reset_peak(std::optional<format::Account> device);
  void set_placement(bool on);

 private:
  struct Unmap {
    void operator()(format::SharedCounters* shared) const;
  };
  using Mapping = std::unique_ptr<format::SharedCounters, Unmap>;

  explicit LiveProcess(Mapping shared) : shared_(std::move(shared)) {}
  static Mapping map(format::SharedName name, const char* path);
  format::SharedCounters& requests();

  Mapping shared_;
};

}  // namespace gpumem::live

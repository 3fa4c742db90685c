// A running process's counters, read from shared memory (gpumem/format/shared_counters.h).
#pragma once

#include <memory>
#include <vector>

#include "analyzer/report/report.h"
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

  // All that the process can see, by its own ordinals.
  std::vector<report::Device> devices() const;
  bool unreliable() const { return shared_->unreliable != 0; }

 private:
  struct Unmap {
    void operator()(format::SharedCounters* shared) const;
  };
  using Mapping = std::unique_ptr<format::SharedCounters, Unmap>;

  explicit LiveProcess(Mapping shared) : shared_(std::move(shared)) {}
  static Mapping map(format::SharedName name, const char* path);

  Mapping shared_;
};

}  // namespace gpumem::live

// Stops the program and all its descendants when --steps or --timeout says so. It never blocks:
// run_child() calls it between signals. With neither option it does nothing.
#pragma once

#include <optional>
#include <set>

#include "analyzer/launch/step_watch.h"

namespace gpumem::launch {

struct StopRule {
  std::optional<uint64_t> steps;
  std::optional<Seconds> timeout;
};

class Stopper {
 public:
  // After export_run(), and before the program starts.
  Stopper(const StopRule& rule, const Path& folder);

  void begin(pid_t program, const std::vector<pid_t>& helpers);

  // How long until advance() is due, if it ever is.
  std::optional<Seconds> patience() const;
  // Once the program has succeeded: whether it left processes that are still to be stopped, as a
  // script does that starts the real work in the background.
  bool has_work_left();
  // True once the program has been stopped, and nothing of it is left.
  bool advance();

  // "steps" or "timeout", from the first signal on.
  const std::optional<std::string>& reason() const { return reason_; }
  std::vector<uint64_t> stopped_pids() const { return {stopped_.begin(), stopped_.end()}; }
  // After the program's end: what the user should be told.
  std::vector<std::string> conclude();

 private:
  Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }
  bool signal_family(const Family& family);

  StopRule rule_;
  std::optional<Family> family_;
  std::optional<StepWatch> steps_;
  std::chrono::steady_clock::time_point start_;
  std::optional<std::string> reason_;
  Seconds stopped_at_{};
  std::optional<Seconds> program_ended_at_;
  std::set<pid_t> stopped_;
  std::vector<std::string> survivors_;
};

}  // namespace gpumem::launch

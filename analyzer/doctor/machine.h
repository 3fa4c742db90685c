// What this machine has of the things that gpumem uses, and what the lack of each costs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/doctor/probe_run.h"

namespace gpumem::doctor {

// A line of the doctor's output.
struct Check {
  std::string subject;
  std::string verdict;
  std::string text;
};

struct Machine {
  std::vector<Check> checks;
  std::optional<std::string> gpu;  // the first that the driver gives, such as "GPU:0 (Tesla T4)"
  bool driver_is_simulator = false;
};

Machine examine_machine(const Workspace& workspace);

}  // namespace gpumem::doctor

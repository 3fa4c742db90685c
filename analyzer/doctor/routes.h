// Runs the probe under `gpumem run` by each route to the driver, and compares the report with the
// figures of plan.h.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "analyzer/doctor/probe_run.h"

namespace gpumem::doctor {

struct Route {
  const char* title;
  const char* program;
  const char* mode;
};

inline constexpr std::array kRoutes = {
    Route{"Linking", "gpumem-probe-linked", "linked"},
    Route{"dlsym", "gpumem-probe", "dlsym"},
    Route{"Resolver", "gpumem-probe", "resolver"},
    Route{"CUDA runtime", "gpumem-probe", "runtime"},
};

enum class Outcome { seen, skipped, missed, failed };

struct RouteResult {
  Outcome outcome;
  std::string text;
  bool simulated = false;  // by the capture's own account
  bool partial = false;    // some steps were skipped
};

RouteResult test_route(const Workspace& workspace, const Route& route,
                       const std::optional<std::string>& simulate);

}  // namespace gpumem::doctor

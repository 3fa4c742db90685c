// Looks for the program's processes that have the driver and not the shim. The shim notices most
// such children by itself, but not those of a parent that it is not in, or that bypasses glibc.
#pragma once

#include "analyzer/launch/family.h"
#include "analyzer/launch/installation.h"
#include "analyzer/launch/ray_watch.h"
#include "analyzer/launch/settings.h"

namespace gpumem::launch {

class Lookout {
 public:
  static constexpr Seconds kInterval{2};

  // Does nothing until the interval has passed.
  void look(const Family& family);
  // A sentence on the first that it found.
  const std::optional<std::string>& problem() const { return problem_; }
  const RayWatch& ray() const { return ray_; }

 private:
  RayWatch ray_;
  std::string shim_ = shim_path().filename();
  std::chrono::steady_clock::time_point last_look_ = std::chrono::steady_clock::now();
  std::optional<std::string> problem_;
};

}  // namespace gpumem::launch

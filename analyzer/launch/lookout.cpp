#include "analyzer/launch/lookout.h"

#include <fmt/format.h>

#include "analyzer/base/io.h"
#include "analyzer/base/strings.h"
#include "gpumem/format/variables.h"

namespace gpumem::launch {
namespace {

bool has_driver_alone(pid_t pid, const std::string& shim) {
  // The environment first: reading a large program's maps holds up its own calls.
  if (variable_of(pid, "LD_PRELOAD").value_or("").find(shim) != std::string::npos ||
      format::is_off(variable_of(pid, format::kFollowVariable).value_or("").c_str())) {
    return false;
  }
  const std::string maps = proc_file(pid, "maps");
  return maps.find("/libcuda.so") != std::string::npos && maps.find(shim) == std::string::npos;
}

}  // namespace

void Lookout::look(const Family& family) {
  const auto now = std::chrono::steady_clock::now();
  if (problem_ || now - last_look_ < kInterval ||
      format::is_off(format::variable(format::kFollowVariable))) {
    return;
  }
  last_look_ = now;
  const std::vector<Family::Member> members = family.members();
  ray_.look(members);
  for (const Family::Member& member : members) {
    const std::string name = proc_file(member.pid, "comm");
    // Twice, since a process that ends meanwhile cuts its maps short.
    if (!has_driver_alone(member.pid, shim_) || !has_driver_alone(member.pid, shim_)) continue;
    problem_ = fmt::format(
        "{} was started without LD_PRELOAD, and loaded the driver unseen; pass LD_PRELOAD and the "
        "GPUMEM_ variables on to it",
        trimmed(name));
    return;
  }
}

}  // namespace gpumem::launch

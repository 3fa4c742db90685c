#include "analyzer/launch/ray_watch.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/capture/summary.h"
#include "gpumem/format/folder.h"

namespace gpumem::launch {
namespace {

// Ray gives a thread this name once it has connected. A library that only imports Ray has none.
bool is_connected(pid_t pid) {
  std::error_code gone;
  std::filesystem::directory_iterator thread(fmt::format("/proc/{}/task", pid), gone);
  for (; !gone && thread != std::filesystem::directory_iterator(); thread.increment(gone)) {
    const std::string name = fmt::format("task/{}/comm", thread->path().filename().string());
    if (proc_file(pid, name.c_str()) == "worker.io\n") return true;
  }
  return false;
}

}  // namespace

void RayWatch::look(const std::vector<Family::Member>& members) {
  for (const Family::Member& member : members) {
    const std::string name = proc_file(member.pid, "comm");
    has_cluster_ = has_cluster_ || name == "raylet\n";
    // A worker is connected too, and has this variable from its cluster.
    has_driver_ =
        has_driver_ || (!has_cluster_ && !name.starts_with("ray::") && is_connected(member.pid) &&
                        !variable_of(member.pid, "RAY_RAYLET_PID"));
  }
}

std::optional<std::string> missing_ray_workers(const Path& folder) {
  for (const std::string& name : names_in(folder)) {
    if (!format::matches(format::kSummaryFiles, name.c_str())) continue;
    const std::optional<capture::Summary> process = capture::read_process_record(folder / name);
    if (process && !process->command.empty() && process->command[0].starts_with("ray::"))
      return std::nullopt;
  }
  return "the program used a Ray cluster that was already running, and none of its workers was "
         "recorded; pass LD_PRELOAD, LD_LIBRARY_PATH and the GPUMEM_ variables on in runtime_env's "
         "env_vars";
}

}  // namespace gpumem::launch

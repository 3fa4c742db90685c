#include "analyzer/doctor/machine.h"

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/doctor/plan.h"
#include "analyzer/launch/installation.h"
#include "gpumem/base/libunwind.h"
#include "gpumem/format/run_identity.h"
#include "gpumem/format/shared_counters.h"
#include "gpumem/format/staging.h"

namespace gpumem::doctor {
namespace {

constexpr const char* kOk = "ok";
constexpr const char* kMissing = "missing";
constexpr const char* kWarning = "warning";
constexpr const char* kOnlySimulated = "Programs can be profiled only with --simulate.";

std::string gpu_remedy(const std::string& result) {
  if (result == "34")
    return "This libcuda.so.1 is the toolkit's stub; take `stubs` out of LD_LIBRARY_PATH.";
  if (result == "803" || result == "804") {
    return "The library does not match the kernel's module; reboot after a driver update, or take "
           "cuda-compat out of LD_LIBRARY_PATH.";
  }
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    return fmt::format("CUDA_VISIBLE_DEVICES is '{}'; unset it if the machine has a GPU.", visible);
  }
  return "If the machine has one, see what nvidia-smi says; a container needs `--gpus all`.";
}

Check check_driver(const ProbeOutput& survey) {
  if (const auto path = survey["driver"]) {
    if (survey["simulated"]) {
      return {"Driver", kWarning,
              *path +
                  " is gpumem's simulator, and hides any real driver. Take it out of "
                  "LD_LIBRARY_PATH and LD_PRELOAD to test a GPU."};
    }
    const auto version = survey["version"];
    return {"Driver", kOk, *path + (version ? ", for CUDA " + *version : "")};
  }
  return {"Driver", kMissing,
          fmt::format("{}. {} Install NVIDIA's driver; a container needs `--gpus all`.",
                      survey["no-driver"].value_or("Looking for it, the probe " + survey.ending),
                      kOnlySimulated)};
}

Check check_gpu(const ProbeOutput& survey, const Machine& machine) {
  if (!survey["driver"] || machine.driver_is_simulator) {
    return {"GPU", kMissing, "None can be reached without NVIDIA's driver."};
  }
  if (machine.gpu) {
    const std::string count = survey["gpus"].value_or("1");
    return {"GPU", kOk,
            *machine.gpu +
                (count == "1"
                     ? ""
                     : fmt::format(", the first of {}. Choose another with CUDA_VISIBLE_DEVICES.",
                                   count))};
  }
  const auto result = survey["no-gpus"];
  const std::string cause = !result           ? "Starting the driver, the probe " + survey.ending
                            : result == "100" ? "The driver finds no GPU"
                                              : "cuInit gave error " + *result;
  return {"GPU", kMissing,
          fmt::format("{}. {} {}", cause, kOnlySimulated, gpu_remedy(result.value_or("")))};
}

Check check_library(const ProbeOutput& survey, const char* subject, const std::string& key,
                    const char* cost_and_remedy) {
  if (const auto cause = survey["no-" + key]) {
    return {subject, kMissing, fmt::format("{}. {}", *cause, cost_and_remedy)};
  }
  if (const auto name = survey[key]) return {subject, kOk, *name};
  return {subject, "unknown", "The probe did not get that far."};
}

Check check_shared_memory() {
  if (format::has_room_for_counters()) return {"Shared memory", kOk, format::kSharedFolder};
  return {
      "Shared memory", kMissing,
      fmt::format("Cannot write to {}: {}. Captures are whole, but info, control, top and metrics "
                  "find no process. Mount a tmpfs there, or make room (Docker: --shm-size).",
                  format::kSharedFolder, errno_text())};
}

Check check_temp_folder(const Workspace& workspace) {
  const std::string folder = workspace.temp_folder();
  const auto& error = workspace.temp_error();
  if (!error && !format::on_network_file_system(folder.c_str()))
    return {"Temp folder", kOk, folder};
  return {"Temp folder", error ? kMissing : kWarning,
          (error ? fmt::format("Cannot write to {}: {}", folder, *error)
                 : folder + " is on a network file system") +
              ". A capture on a network file system has no local place to be recorded first. Set "
              "TMPDIR to a local folder that you can write."};
}

Check check_simulator() {
  try {
    launch::check_simulated_gpu("h100");
    return {"Simulator", kOk, launch::simulator_folder()};
  } catch (const Error& error) {
    return {"Simulator", kMissing, fmt::format("--simulate will not work: {}.", error.what())};
  }
}

void check_other_tools(std::vector<Check>& checks) {
  const size_t before = checks.size();
  if (const char* preload = format::variable("LD_PRELOAD")) {
    checks.push_back(
        {"Other tools", kWarning,
         fmt::format("LD_PRELOAD has {}. It runs below gpumem, but can hide calls if it hooks "
                     "CUDA or dlsym. If bytes are missed, unset it.",
                     preload)});
  }
  const char* nvtx = format::variable(format::kNvtxVariable);
  if (nvtx != nullptr && Path(nvtx).filename() != "libgpumem.so") {
    checks.push_back(
        {"Other tools", kWarning,
         fmt::format("NVTX_INJECTION64_PATH is {}. NVTX serves one tool only, so its ranges "
                     "will not become scopes. Unset it.",
                     nvtx)});
  }
  if (checks.size() == before) {
    checks.push_back({"Other tools", kOk, "None in LD_PRELOAD or NVTX_INJECTION64_PATH"});
  }
}

}  // namespace

Machine examine_machine(const Workspace& workspace) {
  const ProbeOutput survey = workspace.run({launch::probe_path("gpumem-probe"), "survey"});
  Machine machine;
  machine.driver_is_simulator = survey["simulated"].has_value();
  if (survey["gpus"] && !machine.driver_is_simulator) {
    const auto name = survey["gpu"];
    machine.gpu = name ? fmt::format("GPU:0 ({})", *name) : "GPU:0";
  }
  machine.checks = {
      check_driver(survey),
      check_gpu(survey, machine),
      check_shared_memory(),
      check_library(
          survey, "libunwind", "unwind",
          "Unusual stacks will use glibc's slower backtrace. Install libunwind8 (or libunwind)."),
      check_library(
          survey, "NVML", "nvml",
          "Reports cannot say why nvidia-smi shows more. It comes with NVIDIA's driver; a "
          "container needs `utility` in NVIDIA_DRIVER_CAPABILITIES."),
      check_temp_folder(workspace),
      check_simulator(),
  };
  if (!kUsesLibunwind)
    std::erase_if(machine.checks, [](const auto& check) { return check.subject == "libunwind"; });
  check_other_tools(machine.checks);
  return machine;
}

}  // namespace gpumem::doctor

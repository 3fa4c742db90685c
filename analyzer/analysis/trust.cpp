#include "analyzer/analysis/trust.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analyzer/base/strings.h"
#include "analyzer/render/world_text.h"

namespace gpumem::analysis {
namespace {

using capture::Capture;
using report::Report;

template <class T>
void add_once(std::vector<T>& items, const T& item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

// Says a thing once, however many processes it is true of.
class PerProcess {
 public:
  explicit PerProcess(const Capture& capture) : capture_(capture) {}

  void add(const report::Finding& note, size_t process) { processes_[note].insert(process); }

  std::vector<report::Finding> notes() const {
    std::vector<report::Finding> notes;
    for (const auto& [note, processes] : processes_) {
      const capture::Summary& first = capture_.processes[*processes.begin()];
      std::string who = fmt::format("process {}", first.pid);
      if (!first.command.empty())
        who += fmt::format(" ({})", Path(first.command[0]).filename().string());
      if (processes.size() > 1) who += " and " + counted(processes.size() - 1, "other", "others");
      notes.push_back({note.kind, who + ": " + note.message});
    }
    return notes;
  }

 private:
  const Capture& capture_;
  std::map<report::Finding, std::set<size_t>> processes_;
};

// The folder or file in site-packages that a path leads through.
std::optional<std::string> python_package_of(const Path& path) {
  const auto folder = std::find_if(path.begin(), path.end(), [](const Path& part) {
    return part == "site-packages" || part == "dist-packages";
  });
  if (folder == path.end() || std::next(folder) == path.end()) return std::nullopt;
  const std::string name = std::next(folder)->string();
  return name.substr(0, name.find('.'));
}

// The simulator finds a static runtime's functions by their symbols.
std::string explain_static_runtime(const Path& caller, bool is_stripped) {
  const std::string file = caller.filename().string();
  const char* any_gpu =
      "run on any real GPU without --simulate, where --limit gives a smaller card";
  if (!is_stripped) {
    return fmt::format(
        "{} has code of NVIDIA's linked in that the simulator could not replace, such as a runtime "
        "before CUDA 12 or a static cuBLAS; link it with `nvcc -cudart shared` and the shared "
        "libraries of CUDA 12 or 13, or {}",
        file, any_gpu);
  }
  const std::optional<std::string> package = python_package_of(caller);
  return fmt::format(
      "{}{} has the CUDA runtime linked in and is stripped of its symbols, which the simulator "
      "needs to replace that runtime; {}, or {}",
      file, package ? ", of the Python package " + *package + "," : "",
      package ? "keep that package off the GPU if the job can do without it"
              : "use the file as it was before `strip` or -s, build it with `nvcc -cudart shared`",
      any_gpu);
}

// NVIDIA's runtime needs the driver's private tables, and most of its libraries carry a copy of it.
std::optional<std::string> explain_private_tables(const std::string& caller, bool is_stripped) {
  const std::string file = Path(caller).filename().string();
  // These ask too, but work without an answer or allocate nothing for the program.
  for (const char* library : {"libnvJitLink", "libnvrtc", "libnvvm", "libcupti"}) {
    if (file.starts_with(library)) return std::nullopt;
  }
  // Our own runtime only passes the question on.
  if (matches("*/sim/libcudart.so.*", caller)) return explain_static_runtime("the program", false);
  if (file.starts_with("libcudart.so")) {
    return fmt::format(
        "the program loaded NVIDIA's own runtime, {}, in place of the simulator's, "
        "and that cannot run on the simulator",
        caller);
  }
  for (const char* library : {"libcublas", "libcudnn", "libcufft", "libcurand", "libcusolver",
                              "libcusparse", "libnccl", "libnpp", "libnv"}) {
    if (file.starts_with(library)) {
      return fmt::format("{} needs a real driver, and the simulator has no stand-in for it", file);
    }
  }
  return explain_static_runtime(caller, is_stripped);
}

// Whoever follows a rule, or fails to, says so in a sentence that begins with its line.
void add_unused_read_backs(const Capture& capture, const std::vector<std::string>& reasons,
                           std::vector<std::string>& caveats) {
  for (const capture::RunRecord& run : capture.runs) {
    for (const std::string& place : run.read_backs.value_or(std::vector<std::string>{})) {
      const auto is_about_it = [&](const std::string& one) { return one.starts_with(place + " "); };
      if (std::ranges::any_of(caveats, is_about_it) || std::ranges::any_of(reasons, is_about_it))
        continue;
      add_once(
          caveats,
          fmt::format("--read-back {} was never used: nothing was read back on that line{}.", place,
                      place.find(".py:") != place.npos ? "" : ", or it was built without -g"));
    }
  }
}

std::optional<std::vector<report::AssumedSize>> assumed_sizes(const Capture& capture) {
  std::map<std::string, report::AssumedSize> largest;
  for (const capture::SimulatorRecord& simulator : capture.simulators) {
    if (!simulator.assumed) return std::nullopt;
    for (const capture::AssumedRange& one : *simulator.assumed) {
      report::AssumedSize& kept = largest[one.what];
      kept = {one.what, std::max(kept.size, one.size), std::max(kept.least, one.least),
              std::max(kept.most, one.most)};
    }
  }
  if (largest.empty()) return std::nullopt;
  std::vector<report::AssumedSize> sizes;
  sizes.reserve(largest.size());
  for (const auto& [what, size] : largest) sizes.push_back(size);
  return sizes;
}

void add_simulation(const Capture& capture, Report& report) {
  std::optional<std::string> gpu;
  for (const capture::RunRecord& run : capture.runs) {
    if (run.simulate) gpu = run.simulate;
  }
  std::optional<uint64_t> context;
  std::set<std::string> caveats;
  std::set<std::string> unimplemented;
  std::set<std::string> kept_files;
  for (const capture::SimulatorRecord& simulator : capture.simulators) {
    gpu = simulator.gpu;
    context = std::max(context, simulator.context);
    caveats.insert(simulator.caveats.begin(), simulator.caveats.end());
    unimplemented.insert(simulator.unimplemented.begin(), simulator.unimplemented.end());
    for (const std::string& caller : simulator.private_table_callers) {
      const auto& stripped = simulator.stripped_callers;
      if (const auto reason =
              explain_private_tables(caller, stripped && std::ranges::count(*stripped, caller) > 0))
        add_once(report.reasons, *reason);
    }
    for (const std::string& problem : simulator.problems.value_or(std::vector<std::string>{})) {
      add_once(report.reasons, problem);
    }
    if (const auto& kept = simulator.kept_files) kept_files.insert(kept->begin(), kept->end());
  }
  if (!gpu) return;
  report.simulated = {*gpu, {caveats.begin(), caveats.end()}, context};
  if (std::ranges::count(capture.simulators, true, &capture::SimulatorRecord::past_oom) > 0)
    report.simulated->past_oom = true;
  report.simulated->assumed = assumed_sizes(capture);
  add_unused_read_backs(capture, report.reasons, report.simulated->caveats);
  for (const capture::RunRecord& run : capture.runs) {
    if (!run.world) continue;
    report.simulated->world = run.world;
    if (const auto caveat = render::world_caveat(*run.world))
      report.simulated->caveats.insert(report.simulated->caveats.begin(), *caveat);
  }
  for (const std::string& call : unimplemented) {
    const std::string message =
        fmt::format("the simulator does not implement {}, and answered \"not supported\"", call);
    report.findings.push_back({FindingKind::unimplemented_call, message});
    report.simulated->caveats.push_back(message);
  }
  for (const std::string& file : kept_files) {
    report.findings.push_back(
        {FindingKind::checkpoint_kept,
         fmt::format(
             "{} was left as it was: a simulated run may not replace or remove a checkpoint",
             file)});
  }
}

void add_process_notes(const Capture& capture, const capture::Replay& replay, Report& report) {
  PerProcess problems(capture);
  PerProcess findings(capture);
  for (size_t index = 0; index < capture.processes.size(); ++index) {
    const capture::Summary& process = capture.processes[index];
    const capture::ProcessLog& log = replay.log(index);
    for (const std::string& problem : process.problems) problems.add({{}, problem}, index);
    for (const std::string& problem : log.problems()) problems.add({{}, problem}, index);
    for (const report::Finding& finding : process.findings) findings.add(finding, index);
    if (process.running) {
      findings.add(
          {FindingKind::still_running, "it is still running, so these are its figures so far"},
          index);
    }
    if (log.dropped_events() > 0) {
      findings.add({FindingKind::thinned,
                    fmt::format("the first {} of its {} events were dropped to keep the "
                                "capture small; its own totals and peaks are still exact",
                                grouped(log.dropped_events()), grouped(log.totals().events()))},
                   index);
    }
  }
  for (const report::Finding& problem : problems.notes()) report.reasons.push_back(problem.message);
  for (const report::Finding& finding : findings.notes()) report.findings.push_back(finding);
}

std::string explain_no_use(const Report& report) {
  const auto failure = std::ranges::find(report.findings, StoredName(FindingKind::driver_error),
                                         &report::Finding::kind);
  if (failure != report.findings.end() && !report.simulated) {
    return "no CUDA use was seen, because the driver did not start; without a GPU, use --simulate";
  }
  if (!report.processes.empty()) {
    return "no CUDA use was seen: no process made a context or allocated memory";
  }
  return fmt::format(
      "no CUDA use was seen: the program {}never called the driver, or did so in a "
      "process that had lost LD_PRELOAD",
      report.simulated ? "" : "found no driver (see --simulate), ");
}

}  // namespace

bool saw_cuda_use(const Report& report) {
  return !report.devices.empty() ||
         report.managed.peak + report.pinned.peak + report.imported.peak > 0;
}

void add_trust(const Capture& capture, const capture::Replay& replay, const replay::DeviceMap& map,
               Report& report) {
  for (const capture::RunRecord& run : capture.runs) {
    for (const std::string& problem : run.problems) add_once(report.reasons, problem);
  }
  add_simulation(capture, report);
  for (const std::string& problem : capture.problems) add_once(report.reasons, problem);
  add_process_notes(capture, replay, report);
  for (const replay::RunDevice& device : map.devices()) {
    if (!device.ordinal_is_ours) continue;
    report.findings.push_back(
        {FindingKind::device_renumbered,
         fmt::format(
             "{} is called {} here, since the run's CUDA_VISIBLE_DEVICES gives it no number "
             "of its own",
             device.record.uuid.value_or("a card"), device.name())});
  }
  if (!saw_cuda_use(report)) {
    // Another reason explains it better than a guess would.
    report.reasons.push_back(report.reasons.empty() ? explain_no_use(report)
                                                    : "no CUDA use was seen");
  }
  report.unreliable = !report.reasons.empty();
}

}  // namespace gpumem::analysis

#include "analyzer/doctor/routes.h"

#include <fmt/ranges.h>

#include "analyzer/analysis/analyze.h"
#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/doctor/plan.h"
#include "analyzer/launch/installation.h"

namespace gpumem::doctor {
namespace {

struct Figures {
  uint64_t peak = 0;
  uint64_t managed = 0;
  uint64_t pinned = 0;
  uint64_t left = 0;
  uint64_t allocations = 0;
  uint64_t frees = 0;
  uint64_t launches = 0;
};

Figures planned(const std::vector<Step>& steps) {
  Figures figures;
  for (const Step& step : steps) {
    switch (step.effect) {
      case Effect::device:
        figures.peak += step.bytes;
        figures.frees = figures.allocations += kRounds;
        break;
      case Effect::managed: figures.managed += step.bytes; break;
      case Effect::pinned: figures.pinned += step.bytes; break;
      case Effect::launch: figures.launches += kRounds; break;
    }
  }
  return figures;
}

Figures reported(const report::Report& report) {
  Figures figures{.managed = report.managed.peak,
                  .pinned = report.pinned.peak,
                  .left = report.managed.current + report.pinned.current};
  for (const auto& device : report.devices) {
    figures.peak += device.peak;
    figures.left += device.current;
    figures.allocations += device.allocations;
    figures.frees += device.frees;
    figures.launches += device.launches.value_or(0);
  }
  return figures;
}

// " (missed: async and pool)", if the shortfall is exactly some steps' sizes.
std::string blame(const std::vector<Step>& steps, uint64_t seen, uint64_t expected) {
  if (seen >= expected || (seen & ~expected) != 0) return "";
  std::vector<std::string> names;
  for (const Step& step : steps) {
    if (step.effect == Effect::device && (seen & step.bytes) == 0) names.emplace_back(step.name);
  }
  return fmt::format(" (missed: {})", listed(names));
}

std::vector<std::string> differences(const std::vector<Step>& steps, const report::Report& report) {
  const Figures seen = reported(report);
  const Figures expected = planned(steps);
  std::vector<std::string> sentences;
  const auto compare = [&](const char* what, uint64_t Figures::* figure,
                           const std::string& note = "") {
    if (seen.*figure == expected.*figure) return;
    sentences.push_back(fmt::format("{}: {}, not {}{}.", what, grouped(seen.*figure),
                                    grouped(expected.*figure), note));
  };
  compare("Device peak", &Figures::peak, blame(steps, seen.peak, expected.peak));
  compare("Managed peak", &Figures::managed);
  compare("Pinned peak", &Figures::pinned);
  compare("Bytes left at the end", &Figures::left);
  compare("Allocations", &Figures::allocations);
  compare("Frees", &Figures::frees);
  compare("Launches", &Figures::launches);
  for (const std::string& reason : report.reasons)
    sentences.push_back("Unreliable: " + reason + ".");
  return sentences;
}

RouteResult judge(const ProbeOutput& output, const report::Report& report) {
  std::vector<Step> done;
  std::vector<std::string> names;
  std::map<std::string, std::vector<std::string>> skipped;  // by reason
  for (const Step& step : kSteps) {
    const std::optional<std::string> value = output[step.name];
    if (value == kDone) {
      done.push_back(step);
      names.emplace_back(step.name);
    } else if (value) {
      skipped[*value].emplace_back(step.name);
    }
  }
  std::vector<std::string> sentences = differences(done, report);
  const Outcome outcome = !sentences.empty() ? Outcome::missed
                          : done.empty()     ? Outcome::skipped
                                             : Outcome::seen;
  if (outcome == Outcome::seen) {
    const Figures all = planned(done);
    sentences = {fmt::format("{} bytes: {}.", grouped(all.peak + all.managed + all.pinned),
                             fmt::join(names, ", "))};
  }
  for (const auto& [reason, steps] : skipped) {
    sentences.push_back(fmt::format("Skipped {}: {}.", listed(steps), reason));
  }
  return {outcome, fmt::format("{}", fmt::join(sentences, " ")), report.simulated.has_value(),
          !skipped.empty()};
}

}  // namespace

RouteResult test_route(const Workspace& workspace, const Route& route,
                       const std::optional<std::string>& simulate) {
  try {
    const Path capture = workspace.folder() / route.mode;
    std::vector<std::string> command = {"/proc/self/exe", "run", "-o", absolute(capture)};
    if (simulate) command.push_back("--simulate=" + *simulate);
    command.insert(command.end(), {launch::probe_path(route.program), route.mode});

    const ProbeOutput output = workspace.run(command);
    if (const auto reason = output[kSkippedKey]) return {Outcome::skipped, *reason + "."};
    if (const auto error = output[kFailedKey]) return {Outcome::failed, *error + "."};
    if (!output[kFinishedKey]) return {Outcome::failed, "The probe " + output.ending + "."};
    return judge(output, analysis::load_run({capture}));
  } catch (const Error& error) {
    return {Outcome::failed, fmt::format("{}.", error.what())};
  }
}

}  // namespace gpumem::doctor

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/cli/commands.h"
#include "analyzer/doctor/machine.h"
#include "analyzer/doctor/routes.h"
#include "analyzer/launch/installation.h"
#include "analyzer/render/table.h"

namespace gpumem::cli {
namespace {

using doctor::Outcome;

constexpr int kNotAllSeen = 1;

void print(const doctor::Check& check) {
  write_output("-", render::paragraph(fmt::format("  {:<15}{:<9}", check.subject, check.verdict),
                                      check.text));
}

const char* verdict_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::seen: return "seen";
    case Outcome::skipped: return "skipped";
    case Outcome::missed: return "MISSED";
    default: return "FAILED";
  }
}

int examine(const doctor::Workspace& workspace, std::optional<std::string> simulate) {
  write_output("-", "This machine\n");
  const doctor::Machine machine = doctor::examine_machine(workspace);
  for (const doctor::Check& check : machine.checks) print(check);

  if (!machine.gpu && !simulate) simulate = "h100";
  std::string place =
      simulate ? "a simulated " + launch::simulated_name(*simulate) : machine.gpu.value_or("");
  write_output("-", fmt::format("\n{}Self-test on {}\n",
                                machine.gpu ? "" : "There is no GPU to test. ", printable(place)));
  std::map<Outcome, std::vector<std::string>> routes;
  bool simulated = simulate.has_value();
  bool partial = false;
  for (const doctor::Route& route : doctor::kRoutes) {
    const doctor::RouteResult result = doctor::test_route(workspace, route, simulate);
    print({route.title, verdict_of(result.outcome), result.text});
    routes[result.outcome].emplace_back(route.title);
    simulated |= result.simulated;
    partial |= result.partial || result.outcome == Outcome::skipped;
  }
  if (simulated && !simulate)
    place = "the simulator, which the probe loaded in place of the driver";

  std::string conclusion = fmt::format("Every byte was seen on {}{}.", place,
                                       partial ? ", in the steps that were not skipped" : "");
  int status = kNotAllSeen;
  if (routes.contains(Outcome::missed)) {
    conclusion = fmt::format("Bytes were missed on {}, by: {}. Reports made here may be too low.",
                             place, listed(routes[Outcome::missed]));
  } else if (routes.contains(Outcome::failed) || !routes.contains(Outcome::seen)) {
    conclusion = fmt::format("The self-test could not be completed on {}.", place);
  } else {
    status = 0;
  }
  write_output("-",
               "\n" + render::paragraph("", conclusion + (simulated ? " No GPU was tested." : "")));
  return status;
}

}  // namespace

int doctor(const DoctorOptions& options) {
  if (options.simulate) launch::check_simulated_gpu(*options.simulate);
  try {
    return examine(doctor::Workspace(), options.simulate);
  } catch (const doctor::Workspace::Interrupted&) {
    // Reached only if we were started with that signal blocked; otherwise it has ended us.
    return kNotAllSeen;
  }
}

}  // namespace gpumem::cli

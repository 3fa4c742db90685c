#include "analyzer/base/strings.h"
#include "analyzer/cli/commands.h"
#include "analyzer/doctor/calibration.h"
#include "analyzer/document/json.h"
#include "analyzer/document/yaml.h"
#include "analyzer/launch/installation.h"
#include "analyzer/launch/output_files.h"

namespace gpumem::cli {

int calibrate(const CalibrateOptions& options) {
  check_writable(options.output);
  if (options.simulate) launch::check_simulated_gpu(*options.simulate);
  launch::check_is_none_of(options.output, {options.simulate});
  doctor::Calibration result;
  try {
    result = doctor::calibrate(doctor::Workspace(), options.simulate);
  } catch (const doctor::Workspace::Interrupted&) {
    return 1;
  }
  const bool is_json = lower_case(options.output).ends_with(".json");
  write_output(options.output, is_json ? json_text(result.profile) : yaml_text(result.profile));
  for (const std::string& warning : result.warnings) say("WARNING: " + warning);
  if (options.output == "-") return 0;
  say(fmt::format("{}. {}", result.profile["name"].get<std::string>(),
                  result.profile["note"].get<std::string>()));
  say("to use it: " + command_line({"gpumem", "run", "--simulate", options.output, "PROGRAM"}));
  return 0;
}

}  // namespace gpumem::cli

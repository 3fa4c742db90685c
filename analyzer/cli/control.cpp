#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/cli/commands.h"
#include "analyzer/live/live_process.h"

namespace gpumem::cli {

int control(const ControlOptions& options) {
  if (options.request == "reset-peak") {
    auto process = live::LiveProcess::open(options.pid);
    std::optional<format::Account> device;
    if (options.argument) {
      device = live::find_device(*options.argument, process.devices(), options.pid).ordinal;
    }
    process.reset_peak(device);
  } else if (options.request == "placement") {
    const std::string state = lower_case(options.argument.value_or(""));
    if (state != "on" && state != "off") throw Error("write `placement on` or `placement off`");
    live::LiveProcess::open(options.pid).set_placement(state == "on");
  } else {
    throw Error(
        "there is no request {}; the requests are `reset-peak [DEVICE]` and `placement on|off`",
        options.request);
  }
  return 0;
}

}  // namespace gpumem::cli

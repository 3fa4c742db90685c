#include "analyzer/capture/pack.h"

#include "analyzer/analysis/analyze.h"
#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/cli/commands.h"

namespace gpumem::cli {

int pack(const std::vector<std::string>& folders) {
  const capture::Capture capture = analysis::load_capture({folders.begin(), folders.end()}, "pack");
  const capture::Packed sizes = capture::pack(capture);
  say(fmt::format("the logs took {}, and now take {}", human_size(sizes.before),
                  human_size(sizes.after)));
  for (const capture::Summary& process : capture.processes) {
    if (process.held_segments || !process.may_be_packed) {
      say(fmt::format(
          "process {} was left as it is: {}", process.pid,
          process.held_segments ? "it is still running" : "an older gpumem recorded it"));
    }
  }
  return 0;
}

}  // namespace gpumem::cli

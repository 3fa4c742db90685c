#include "analyzer/analysis/analyze.h"
#include "analyzer/base/progress.h"
#include "analyzer/cell/figures.h"
#include "analyzer/cli/commands.h"
#include "analyzer/document/json.h"
#include "analyzer/launch/scratch.h"
#include "analyzer/page/page.h"

namespace gpumem::cli {

int report_cell() {
  Progress::turn_off();
  const cell::Request request = cell::read_request("/dev/stdin");
  // A bare preload makes the folder at the first CUDA call.
  capture::Capture capture;
  if (exists(Path(request.capture))) capture = capture::open_capture({request.capture});
  cell::name_cells(request.cells, capture);
  const launch::TemporaryFolder folder("gpumem_cell");
  const std::vector<cell::Ends> ends = cell::cut(request, folder.path(), capture);

  const replay::Run run(capture, 0);
  report::Report report = analysis::analyze(run);
  cell::narrow_to_cell(report);
  Json answer = cell::figures_of(run, report, ends);
  if (request.wants_page && !capture.processes.empty())
    answer["page"] = page::report_page(run, report);
  write_output("-", json_text(answer));
  return 0;
}

}  // namespace gpumem::cli

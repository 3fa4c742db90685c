#include "analyzer/base/io.h"
#include "analyzer/cli/commands.h"
#include "analyzer/live/http_server.h"
#include "analyzer/live/prometheus.h"

namespace gpumem::cli {

int metrics(const MetricsOptions& options) {
  const auto page = [] { return live::prometheus_text(live::take_snapshot()); };
  if (options.listen) {
    live::serve(*options.listen, {"/metrics", live::kPrometheusType, page});
  } else {
    write_output("-", page());
  }
  return 0;
}

}  // namespace gpumem::cli

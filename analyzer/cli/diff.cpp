#include "analyzer/compare/diff.h"

#include "analyzer/analysis/analyze.h"
#include "analyzer/base/error.h"
#include "analyzer/cli/commands.h"
#include "analyzer/gates/gates.h"
#include "analyzer/launch/output_files.h"
#include "analyzer/report/warmup.h"

namespace gpumem::cli {

int diff(const DiffOptions& options) {
  check_writable(options.output);
  launch::check_is_none_of(options.output, {options.before, options.after});
  const uint64_t warmup = gates::parse_warmup(options.warmup);
  const auto load = [&](const std::string& run) {
    report::Report report = analysis::load_run({run}, warmup);
    if (const auto why = skip_warmup(report, warmup)) throw Error("{}: {}", run, *why);
    return report;
  };
  const report::Report before = load(options.before);
  write_output(options.output,
               diff_text(compare::diff(before, load(options.after)), options.format));
  return 0;
}

}  // namespace gpumem::cli

#include "analyzer/analysis/analyze.h"
#include "analyzer/base/error.h"
#include "analyzer/cli/commands.h"
#include "analyzer/gates/gates.h"
#include "analyzer/launch/output_files.h"
#include "gpumem/format/folder.h"

namespace gpumem::cli {

int check(const CheckOptions& options) {
  check_writable(options.output);
  std::vector<launch::Option> others(options.runs.begin(), options.runs.end());
  for (const Path run : options.runs) others.emplace_back(run / format::kReportName);
  if (options.gates.update_baseline) launch::check_is_none_of(options.gates.baseline, others);
  others.insert(others.end(), {options.gates.baseline, options.gates.budget});
  launch::check_is_none_of(options.output, others);

  const std::optional<gates::Gates> gates = gates::prepare(options.gates);
  if (!gates) {
    throw Error(
        "name a gate: --max-peak, --max-in-use, --max-leak, --max-growth, --baseline or --budget");
  }
  const gates::Verdict verdict = gates::check(
      analysis::load_run({options.runs.begin(), options.runs.end()}, gates->warmup), *gates);
  write_output(options.output, verdict_text(verdict, options.format));
  // A job's log should say why it failed.
  if (options.output != "-") std::ranges::for_each(verdict_lines(verdict), say);
  return static_cast<int>(verdict.outcome());
}

}  // namespace gpumem::cli

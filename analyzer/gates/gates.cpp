#include "analyzer/gates/gates.h"

#include "analyzer/analysis/analyze.h"
#include "analyzer/base/strings.h"
#include "analyzer/document/document.h"
#include "analyzer/render/json.h"
#include "gpumem/base/size.h"

namespace gpumem::gates {
namespace {

Limits parse_limits(const Options& options) {
  Limits limits;
  for (const auto& [kind, typed] :
       {std::pair(Kind::peak, options.max_peak), std::pair(Kind::in_use, options.max_in_use),
        std::pair(Kind::leak, options.max_leak), std::pair(Kind::growth, options.max_growth)}) {
    if (!typed) continue;
    const std::optional<uint64_t> size = parse_size(*typed);
    if (!size) throw Error("--{}: {}", names(kind).gate, not_a_size(*typed));
    limits[kind] = *size;
  }
  return limits;
}

Tolerance parse_tolerance(const std::string& typed) {
  const std::string_view text = trimmed(typed);
  if (!text.ends_with('%')) {
    if (const std::optional<uint64_t> size = parse_size(text)) return {*size, 0};
  } else if (text.find_first_not_of("0123456789. %") == std::string_view::npos) {
    // The sizes' own reader is exact, where a double would make 2% of 100 a little under 2.
    if (const auto scaled = parse_size(std::string(text.substr(0, text.size() - 1)) + "GB"))
      return {0, *scaled / 100};
  }
  throw Error("--tolerance: '{}' is neither a share nor a size; write it like 2%, 0.5% or 64MiB",
              typed);
}

void load_baseline(const Path& path, Gates& gates) {
  std::error_code error;
  if (!exists(path, error) && !error)
    throw Error("there is no baseline {}; make it with --update-baseline", path.string());
  if (analysis::has_events(path)) {
    gates.baseline = analysis::load_run({path}, gates.warmup);
  } else {
    const auto read_other = [&](const Document& other) { gates.baseline = read_baseline(other); };
    if (auto report = render::read_report_or(path, read_other)) gates.baseline = std::move(*report);
  }
}

}  // namespace

uint64_t parse_warmup(const std::optional<std::string>& steps) {
  const std::optional<uint64_t> number = whole_number(steps.value_or("0"));
  if (number && *number <= report::kLongestWarmup) return *number;
  throw Error("--warmup: '{}' is not a number of steps from 0 to {}", steps.value_or(""),
              report::kLongestWarmup);
}

std::optional<Gates> prepare(const Options& options) {
  if (!options.baseline && (options.update_baseline || options.tolerance))
    throw Error("{} needs --baseline FILE",
                options.tolerance ? "--tolerance" : "--update-baseline");
  if (!options.accept.empty() && !options.strict) throw Error("--accept needs --strict");
  Gates gates;
  gates.limits = parse_limits(options);
  gates.tolerance = parse_tolerance(options.tolerance.value_or("0"));
  gates.warmup = parse_warmup(options.warmup);
  gates.strict = options.strict;
  gates.accepted = options.accept;
  gates.expected = {options.expect_failure, options.expect_daemon};
  if (options.budget) {
    const Budget& budget = gates.budget.emplace(read_budget(*options.budget));
    std::ranges::copy(budget.expect_failure, std::back_inserter(gates.expected.failures));
    std::ranges::copy(budget.expect_daemon, std::back_inserter(gates.expected.daemons));
    std::ranges::copy(budget.accept, std::back_inserter(gates.accepted));
  }
  if (options.baseline && options.update_baseline) {
    check_baseline_can_be_written(*options.baseline);
    gates.baseline_to_write = *options.baseline;
  } else if (options.baseline) {
    load_baseline(*options.baseline, gates);
  }

  if (!gates.limits.empty() || options.baseline || (gates.budget && gates.budget->has_limits()))
    return gates;
  if (options.budget) throw Error("{} sets no limit, and there is no other gate", *options.budget);
  for (const auto& [option, given] :
       {std::pair("--strict", options.strict), std::pair("--warmup", options.warmup.has_value()),
        std::pair("--expect-failure", !options.expect_failure.empty()),
        std::pair("--expect-daemon", !options.expect_daemon.empty())}) {
    if (given) throw Error("{} needs a gate, such as --max-peak SIZE or --baseline FILE", option);
  }
  return std::nullopt;
}

}  // namespace gpumem::gates

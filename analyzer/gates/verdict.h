// What the gates found. docs/gates.md gives the meaning of each field.
#pragma once

#include "analyzer/compare/changes.h"
#include "analyzer/report/report.h"

namespace gpumem::gates {

// As `check`'s exit status.
enum class Outcome : uint8_t { passed = 0, failed = 1, cannot_judge = 3 };

// What a result is about; none of these for the run as a whole.
struct Subject {
  std::optional<std::string> device = {};  // or "managed" or "pinned"
  std::optional<std::string> host = {};
  std::optional<std::string> process = {};  // "rank 1 train", where there are several
  std::optional<std::string> scope = {};
  std::optional<std::string> library = {};
  std::optional<std::string> layer = {};

  // "GPU:0 scope step/forward"
  std::string text() const;
};

struct Result : Subject {
  std::string gate;  // "max-peak" and so on, "budget", "baseline", "warmup", "strict" or "run"
  Outcome outcome = Outcome::cannot_judge;
  std::string message;
  std::optional<std::string> figure = {};  // "peak", "in_use", "leaked" or "growth_per_step"
  std::optional<uint64_t> value = {};
  std::optional<uint64_t> limit = {};
  std::optional<uint64_t> baseline = {};
  report::Sites holders = {};     // the largest, of a figure that is over its limit
  compare::Changes changes = {};  // the largest, of one that is over its baseline
};

struct Verdict {
  std::vector<std::string> command;
  std::optional<report::Simulated> simulated;
  std::vector<Result> results;
  std::vector<std::string> notes;

  void cannot_judge(const std::string& gate, const std::string& why, const Subject& subject = {}) {
    results.push_back({subject, gate, Outcome::cannot_judge, why});
  }
  size_t count(Outcome outcome) const {
    return std::ranges::count(results, outcome, &Result::outcome);
  }
  // A figure that is surely too high counts for more than one that is not known.
  Outcome outcome() const {
    if (count(Outcome::failed) > 0) return Outcome::failed;
    return count(Outcome::passed) < results.size() || results.empty() ? Outcome::cannot_judge
                                                                      : Outcome::passed;
  }
};

// The lines of the text format, not yet printable.
std::vector<std::string> verdict_lines(const Verdict& verdict);
// `format` is text, json, markdown or junit.
std::string verdict_text(const Verdict& verdict, const std::string& format);

}  // namespace gpumem::gates

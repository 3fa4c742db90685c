// The input is a file of JSON or YAML, given to each reader of such files and to what uses it.
#include "analyzer/analysis/analyze.h"
#include "analyzer/capture/side_files.h"
#include "analyzer/compare/diff.h"
#include "analyzer/document/document.h"
#include "analyzer/estimate/answer.h"
#include "analyzer/exports/stacks.h"
#include "analyzer/gates/gates.h"
#include "analyzer/page/page.h"
#include "analyzer/render/json.h"
#include "analyzer/render/markdown.h"
#include "analyzer/render/text.h"
#include "test/fuzz/fuzzer.h"

namespace gpumem {
namespace {

const report::Report& sound_report() {
  static const report::Report report = analysis::load_run({"test/data/format-3/report.json"});
  return report;
}

void judge(const report::Report& report, const gates::Options& options) {
  unless_refused([&] {
    if (const std::optional<gates::Gates> gates = gates::prepare(options))
      require(!verdict_lines(gates::check(report, *gates)).empty());
  });
}

void use_report(const Path& file) {
  const report::Report report = analysis::load_run({file});
  require(!(render::to_text(report) + render::to_markdown(report)).empty());
  render::write_yaml(report, [](std::string_view piece) { require(!piece.empty()); });
  const Path compact = file.parent_path() / "compact";
  write_output(compact, [&](const Writer& write) { render::write_compact(report, write); });
  require(render::read_report(compact).processes.size() == report.processes.size());
  const compare::Diff changes = compare::diff(sound_report(), report);
  require(!(diff_text(changes, "text") + page::diff_page(changes, nullptr, nullptr)).empty());
  gates::Options options;
  options.max_peak = options.max_leak = options.max_growth = "1";
  options.warmup = "1";
  judge(report, options);
  options = {};
  options.baseline = file;
  judge(report, options);
  const exports::Selection selection = exports::select_holders(report, {});
  require(!(to_folded(selection) + to_pprof(selection)).empty());
}

void use_model(const Path& file) {
  const estimate::Model model = estimate::read_model(file);
  estimate::Question question;
  question.batch = 1000;
  question.capacity = uint64_t{1} << 34;
  require(!answer_text(estimate::answer(model, question), "text").empty());
}

}  // namespace
}  // namespace gpumem

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace gpumem;
  const Path file = empty_folder() / (size % 2 == 0 ? "input.json" : "input.yaml");
  put(file, {reinterpret_cast<const char*>(data), size});
  unless_refused([&] {
    // Each reader would refuse the others' files at once, and parse them again to say where.
    const std::string schema = Document(file).schema();
    gates::Options options;
    if (schema.find("report") != std::string::npos) return use_report(file);
    if (schema.starts_with("gpumem.run")) capture::read_run_record(file);
    if (schema.starts_with("gpumem.nvml")) capture::read_nvml_record(file);
    if (schema.starts_with("gpumem.simulator")) capture::read_simulator_record(file);
    (schema.starts_with("gpumem.baseline") ? options.baseline : options.budget) = file;
    judge(sound_report(), options);
    use_model(file);
  });
  return 0;
}

// The input is one of PyTorch's snapshots, given to the reader and to what uses it.
#include "analyzer/analysis/analyze.h"
#include "analyzer/exports/torch_snapshot.h"
#include "analyzer/gates/gates.h"
#include "analyzer/page/page.h"
#include "analyzer/render/json.h"
#include "analyzer/render/text.h"
#include "test/fuzz/fuzzer.h"

namespace gpumem {
namespace {

void use_snapshot(const Path& file) {
  const capture::Capture capture = analysis::load_capture({file}, "the fuzzer");
  const replay::Run run(capture, 0);
  const report::Report report = analysis::analyze(run);
  require(!(render::to_text(report) + render::to_json(report)).empty());
  require(!page::report_page(run, report).empty());
  // Whatever the file says, it has not seen the whole card.
  gates::Gates gates;
  gates.limits[gates::Kind::peak] = UINT64_MAX - 1;
  require(gates::check(report, gates).outcome() != gates::Outcome::passed);
  exports::write_snapshot(run, report, [](std::string_view) {});
}

}  // namespace
}  // namespace gpumem

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace gpumem;
  const Path file = empty_folder() / "input.pickle";
  put(file, {reinterpret_cast<const char*>(data), size});
  unless_refused([&] { use_snapshot(file); });
  return 0;
}

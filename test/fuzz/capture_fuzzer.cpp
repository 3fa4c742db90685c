// The input is a capture's files, each after the mark "@file" and a letter: S a summary, L its next
// segment. A first byte of 1 has the checksums mended, so that mutations get past them.
#include <random>

#include "analyzer/analysis/analyze.h"
#include "analyzer/capture/pack.h"
#include "analyzer/estimate/sample.h"
#include "analyzer/exports/perfetto.h"
#include "analyzer/exports/placement_log.h"
#include "analyzer/page/page.h"
#include "analyzer/render/json.h"
#include "analyzer/render/text.h"
#include "gpumem/format/folder.h"
#include "test/fuzz/checksums.h"
#include "test/fuzz/fuzzer.h"

namespace gpumem {
namespace {

// scripts/fuzz checks that a fair share of the inputs is read whole only because it was mended.
struct Tally {
  ~Tally() { fmt::print(stderr, "mended and read whole: {} of {}\n", mended_and_whole, inputs); }

  uint64_t inputs = 0;
  uint64_t mended_and_whole = 0;
} tally;

bool is_damage(std::string_view reason) {
  return reason.find("damaged") != reason.npos || reason.find("cut short") != reason.npos;
}

// Returns whether a checksum had to be mended.
bool unpack_input(std::string_view input, const Path& folder) {
  constexpr std::string_view kMark = "@file";
  const bool mends = input.starts_with('\1');
  bool mended = false;
  int processes = 0;
  uint64_t segments = 0;
  put(folder / format::kManifestName, format::manifest_for("run").view());
  for (size_t start = input.find(kMark); start != input.npos && processes < 8 && segments < 8;) {
    const size_t end = input.find(kMark, start + 1);
    std::string file(input.substr(start, end - start).substr(kMark.size()));
    start = end;
    const bool is_summary = file.starts_with('S');
    file.erase(0, 1);
    const std::string before = file;
    if (mends) (is_summary ? mend_summary : mend_segment)(file);
    mended |= file != before;
    processes += is_summary ? 1 : 0;
    segments = is_summary ? 0 : segments + 1;
    const Path stem = folder / fmt::format("process-host-1-{:012}", processes);
    put((is_summary ? format::summary_path(stem.c_str())
                    : format::segment_path(stem.c_str(), segments))
            .c_str(),
        file);
  }
  return mended;
}

std::vector<uint8_t> events_of(const capture::Capture& capture) {
  std::vector<uint8_t> bytes;
  format::EventCursor cursor;
  for (const capture::Summary& process : capture.processes) {
    for (capture::ProcessLog log(process); log.step() != capture::ProcessLog::Step::end;
         log.advance_batch()) {
      for (const format::Event& event : log.events())
        cursor.encode(event, [&](uint8_t byte) { bytes.push_back(byte); });
    }
  }
  return bytes;
}

// Returns whether no file was found damaged.
bool read_everything(const Path& folder) {
  const Writer discard = [](std::string_view) {};
  const capture::Capture capture = capture::open_capture({folder});
  const replay::Run run(capture, 1);
  const report::Report report = analysis::analyze(run);
  require(report.unreliable == !report.reasons.empty());
  require(!(render::to_json(report) + render::to_text(report) + page::report_page(run, report))
               .empty());
  exports::write_perfetto(run, report, discard);
  unless_refused([&] { exports::write_placement_log(capture, discard); });
  if (!report.unreliable) unless_refused([&] { estimate::read_sample(folder, 1); });
  const std::vector<uint8_t> events = events_of(capture);
  capture::pack(capture);
  require(events_of(capture) == events);
  return std::ranges::none_of(report.reasons, is_damage);
}

}  // namespace
}  // namespace gpumem

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

// libFuzzer's own mutations mostly shift bytes, which tears the record that they hit. So three in
// four change one number and keep its length: the top bit of a byte says that more follow.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  std::mt19937 random(seed);
  if (size < 2 || random() % 4 == 0) return LLVMFuzzerMutate(data, size, room);
  data[1 + random() % (size - 1)] ^= 1U << random() % 7;
  return size;
}
// NOLINTEND(readability-identifier-naming)

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace gpumem;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const Path folder = empty_folder();
  const bool mended = unpack_input(input, folder);
  bool whole = false;
  unless_refused([&] { whole = read_everything(folder); });
  ++tally.inputs;
  tally.mended_and_whole += mended && whole ? 1 : 0;
  // A torn input has been tried now. Kept in the corpus, its descendants would crowd out the rest.
  constexpr int kKeep = 0;
  constexpr int kForget = -1;
  return whole ? kKeep : kForget;
}

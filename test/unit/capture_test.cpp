// What the shim's recorder writes, read back by the analyzer: whole, damaged and thinned.
#include <fstream>
#include <memory>

#include "analyzer/analysis/analyze.h"
#include "analyzer/base/error.h"
#include "analyzer/render/json.h"
#include "analyzer/replay/device_map.h"
#include "shim/record/recorder.h"
#include "test/unit/catch.h"

using namespace gpumem;
using format::EventType;

namespace {

// A process that records in `folder`.
class Writer {
 public:
  explicit Writer(const Path& folder) {
    shim::Settings settings;
    settings.output = Text(folder.string());
    settings.run = {Text("run"), Text("origin")};
    settings.max_capture = 1 << 20;
    recorder_->open(settings);
    recorder_->append(format::RecordType::module,
                      format::Encoder().text("lib").text("").text("id").number(0).number(0));
    recorder_->append(format::RecordType::stack, format::Encoder().number(1).number(0x1234));
    recorder_->add_scope(format::ScopeId::none, "step", format::StepRank::named_so, false);
    recorder_->note(EventType::scope_open, format::ScopeId{1});
    site_ = recorder_->site({{0, format::Kind::plain}, {format::StackId{1}, format::ScopeId{1}}});
  }
  void allocate(uint64_t size) { recorder_->record(EventType::allocation, site_, size, size << 8); }
  void free(uint64_t size) { recorder_->record(EventType::free, site_, size, size << 8); }
  void fail(uint64_t size) { recorder_->record(EventType::failure, site_, size, 0); }
  void churn(int rounds) {
    for (int round = 0; round < rounds; ++round) {
      allocate(1);
      free(1);
    }
  }
  void launch() { recorder_->launch_counter(recorder_->kernel("k").value_or(0), 0)->increment(); }
  void end(bool cleanly = true) {
    recorder_->mark_end(0);
    if (cleanly) recorder_->finish();
  }

 private:
  std::unique_ptr<shim::Recorder> recorder_ = std::make_unique<shim::Recorder>();
  format::SiteId site_;
};

struct Folder {
  Folder() = default;
  Folder(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    remove_all(path, ignored);
  }
  report::Report report() const { return analysis::load_run({path}); }
  Path file(std::string_view extension) const {
    for (const std::string& name : names_in(path)) {
      if (name.ends_with(extension)) return path / name;
    }
    throw Error("no {} file", extension);
  }

  Path path = std::filesystem::temp_directory_path() /
              fmt::format("gpumem-test-{}", format::random_nonce().view());
};

// In place, because the writer still has the file mapped.
void overwrite(const Path& path, const std::string& bytes) {
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary) << bytes;
  resize_file(path, bytes.size());
}

capture::Summary process_with(const char* run, const char* own, std::vector<const char*> uuids) {
  capture::Summary process;
  if (run != nullptr) process.run_visible_devices = run;
  if (own != nullptr) process.visible_devices = own;
  for (uint32_t ordinal = 0; ordinal < uuids.size(); ++ordinal)
    process.devices[ordinal].uuid = uuids[ordinal];
  return process;
}

std::string names(const std::vector<capture::Summary>& processes) {
  const replay::DeviceMap map(processes);
  std::string text;
  for (const replay::RunDevice& device : map.devices()) {
    text += fmt::format("{}={} ", device.ordinal, device.record.uuid.value_or(""));
  }
  return text;
}

}  // namespace

TEST_CASE_METHOD(Folder, "a cut or a flipped byte never gives a silently wrong report") {
  const bool finished = GENERATE(true, false);
  const std::string extension = GENERATE(".summary", ".log");
  Writer writer(path);
  writer.allocate(1000);
  writer.allocate(70'000);
  writer.launch();
  writer.fail(1 << 30);
  writer.free(1000);
  writer.end(finished);
  const report::Report whole = report();
  REQUIRE(whole.reasons.empty());
  REQUIRE(whole.devices.at(0).peak == 71'000);
  REQUIRE(whole.devices.at(0).current == 70'000);

  const Path victim = file(extension);
  // Without most of the unused end, which would only make each read slow.
  std::string bytes = read_text(victim, 1 << 20);
  const size_t used = bytes.find_last_not_of('\0') + 1;
  bytes.resize(std::min(bytes.size(), used + 4096));
  overwrite(victim, bytes);
  REQUIRE(render::to_json(report()) == render::to_json(whole));
  size_t noticed = 0;
  const auto check = [&](const std::string& damaged) {
    overwrite(victim, damaged);
    const report::Report read = report();
    noticed += read.unreliable ? 1 : 0;
    if (!read.unreliable) REQUIRE(render::to_json(read) == render::to_json(whole));
  };

  for (size_t offset = 0; offset < used; ++offset) {
    INFO("offset " << offset);
    check(bytes.substr(0, offset));
    std::string flipped = bytes;
    flipped[offset] = static_cast<char>(flipped[offset] ^ 1 << offset % 8);
    check(flipped);
  }
  CHECK(noticed > used);
}

TEST_CASE_METHOD(Folder, "a log that is cut keeps its readable part") {
  Writer writer(path);
  writer.allocate(500);
  writer.allocate(9'000'000);
  writer.end(false);
  const std::string bytes = read_text(file(".log"), 1 << 20);
  overwrite(file(".log"), bytes.substr(0, bytes.find_last_not_of('\0')));
  CHECK(report().unreliable);
  CHECK(report().devices.at(0).peak == 500);
}

TEST_CASE_METHOD(Folder, "bounds hold the true peak when two processes' logs are thinned") {
  const bool together = GENERATE(true, false);
  Writer first(path);
  Writer second(path);
  first.allocate(5000);
  if (!together) first.free(5000);
  second.allocate(3000);
  if (together) first.free(5000);
  second.free(3000);
  for (Writer* writer : {&first, &second}) {
    writer->churn(150'000);
    writer->end();
  }

  const report::Report thinned = report();
  const report::Device& device = thinned.devices.at(0);
  const std::vector<uint64_t> bounds =
      device.peak_bounds.value_or(std::vector{device.peak, device.peak});
  const uint64_t truth = together ? 8000 : 5000;
  CHECK(thinned.reasons.empty());
  CHECK(thinned.has_finding(FindingKind::thinned));
  CHECK(device.allocations == 300'002);
  CHECK(bounds.at(0) <= truth);
  CHECK(bounds.at(1) >= truth);
  CHECK(bounds.at(1) <= 8002);
  CHECK(device.peak == bounds.at(1));
}

TEST_CASE("the timeline keeps a spike however long the run goes on") {
  format::Timeline timeline;
  timeline.start(1000);
  REQUIRE(timeline.note(0, 1001, 0, 900));
  REQUIRE(timeline.note(0, 1002, 900, 10));
  const uint64_t week = uint64_t{7} * 24 * 3600 * 1'000'000'000;
  REQUIRE(timeline.note(0, week, 10, 20));
  const auto& ranges = timeline.ranges(0);
  CHECK(ranges.size() <= format::Timeline::kStretches);
  CHECK(ranges[0].high == 900);
  CHECK(ranges[1].low == 10);
  CHECK(ranges[1].high == 10);
  CHECK(ranges[ranges.size() - 1].high == 20);
}

TEST_CASE("devices are named by their ordinal where the run began") {
  CHECK(names({process_with(nullptr, "2,0", {"GPU-cc", "GPU-aa"})}) == "0=GPU-aa 2=GPU-cc ");
  CHECK(names({process_with("4, 6", "6", {"GPU-ff"})}) == "1=GPU-ff ");
  CHECK(names({process_with("GPU-aa,GPU-B", "GPU-bb", {"GPU-bb"})}) == "1=GPU-bb ");
  // Another process tells the ordinal of a card that this one named by UUID.
  CHECK(names({process_with(nullptr, "GPU-cc", {"GPU-cc"}),
               process_with(nullptr, "3", {"GPU-cc"})}) == "3=GPU-cc ");
  // Each rank began with one card of its own.
  CHECK(names({process_with("1", "1", {"GPU-aa"}), process_with("0", "0", {"GPU-zz"})}) ==
        "0=GPU-zz 1=GPU-aa ");
}

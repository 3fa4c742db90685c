#include <cctype>
#include <cstdlib>

#include "analyzer/base/strings.h"
#include "analyzer/cli/trial.h"
#include "analyzer/document/json.h"
#include "analyzer/estimate/fewest.h"
#include "analyzer/estimate/search.h"
#include "analyzer/launch/installation.h"
#include "analyzer/launch/scratch.h"
#include "analyzer/launch/world.h"
#include "analyzer/render/failure_text.h"
#include "analyzer/render/world_text.h"
#include "analyzer/replay/pool_layout.h"

namespace gpumem::cli {
namespace {

// Without --max. A job that needs more hardly shards its memory at all.
constexpr uint64_t kMostGpus = 4096;

const report::Device& fullest_device(const report::Report& report) {
  return *std::ranges::max_element(report.devices, {}, &report::Device::peak);
}

// What the card has for the bytes that gpumem counts.
uint64_t room_on(const report::Report& report, const report::Device& device) {
  uint64_t context = replay::kLikelyContext;
  if (report.simulated) context = report.simulated->context.value_or(context);
  for (const report::Untracked& rest :
       report.nvidia_smi.value_or(std::vector<report::Untracked>())) {
    if (!report.simulated && rest.device == device.device)
      context = rest.remainder.value_or(context);
  }
  const uint64_t limit = device.capacity.value_or(0);
  const uint64_t card = device.detail ? device.detail->unlimited_capacity.value_or(limit) : limit;
  return std::min(limit, card - std::min(card, context));
}

uint64_t wanted_at_failure(const report::Report& report) {
  if (!report.detail || report.detail->out_of_memory.empty()) return 0;
  const report::OutOfMemory& last = report.detail->out_of_memory.back();
  return bytes_of(last.holders) + last.requested;
}

std::optional<estimate::Sample> sample_of(const Trial& trial, uint64_t batch) {
  try {
    return estimate::read_sample(trial.capture, batch);
  } catch (const Error&) {
    return std::nullopt;
  }
}

Json run_json(uint64_t batch, const Trial& trial) {
  Json run = {{"batch", batch},
              {"value", batch},
              {"fits", trial.fits},
              {"peak", nullptr},
              {"in_use", nullptr}};
  if (!trial.fits) return run;
  const report::Device& device = fullest_device(trial.report);
  run["peak"] = device.peak;
  if (device.detail && device.detail->in_use)
    run["in_use"] = {{"peak", device.detail->in_use->peak}};
  return run;
}

std::string peak_words(const report::Device& device) {
  return fmt::format("peak {}{}", human_size(device.peak),
                     device.capacity ? " of " + human_size(*device.capacity) : "");
}

estimate::Range range_of(const FitOptions& options) {
  const auto number = [](const std::optional<std::string>& typed, const char* flag,
                         uint64_t usual) {
    const std::optional<uint64_t> value = typed ? whole_number(trimmed(*typed)) : usual;
    if (value && *value >= 1 && *value <= estimate::kLargestBatch) return *value;
    throw Error("{}: '{}' is not a whole number from 1 to {}", flag, typed.value_or(""),
                grouped(estimate::kLargestBatch));
  };
  const uint64_t unit = number(options.multiple, "--multiple-of", 1);
  const uint64_t least = number(options.least, "--min", 1);
  const uint64_t most = std::min(number(options.most, "--max", estimate::kLargestBatch),
                                 number(options.max_batch, "--max-batch", estimate::kLargestBatch));
  const estimate::Range range{(least + unit - 1) / unit * unit, most / unit * unit, unit};
  if (range.least > range.most) {
    throw Error("--min and --max leave nothing to try: there is no {} from {} to {}",
                unit > 1 ? fmt::format("multiple of {}", unit) : "number", least, most);
  }
  return range;
}

void note_fitting(estimate::Search& search, uint64_t value, const Trial& trial) {
  const report::Device& device = fullest_device(trial.report);
  const uint64_t room = room_on(trial.report, device);
  const report::DeviceDetail detail = device.detail.value_or(report::DeviceDetail());
  if (detail.kv_cache && detail.in_use)
    return search.generated(value, device.peak, detail.in_use->peak + detail.kv_cache->outside_pool,
                            room);
  search.fitted(value, device.peak, sample_of(trial, value), room);
}

// `next` is the value that failed, if the range had one.
void conclude_fit(const FitOptions& options, std::string name, uint64_t batch,
                  std::optional<uint64_t> next, const report::Report& report, const Json& runs) {
  const std::optional<report::Steps> steps = report.detail ? report.detail->steps : std::nullopt;
  if (!steps) say("the program has no steps that gpumem can see, so each run went on to its end");
  Json simulated;
  if (report.simulated) {
    for (const std::string& caveat : report.simulated->caveats) say("Caveat: " + caveat);
    simulated = {{"gpu", report.simulated->gpu}, {"caveats", report.simulated->caveats}};
  }
  if (options.run.json) {
    write_output(*options.run.json, json_text({{"schema", "gpumem.fit/1"},
                                               {"batch", batch},
                                               {"name", name},
                                               {"value", batch},
                                               {"next_fails", next.has_value()},
                                               {"simulated", simulated},
                                               {"runs", runs}}));
  }
  if (options.run.json == "-") return;
  if (varies_world(options.run)) {
    return write_output(
        "-",
        fmt::format("The job fits on {} of a simulated {}: {}. {}\n", counted(batch, "GPU", "GPUs"),
                    printable(report.simulated.value_or(report::Simulated()).gpu),
                    peak_words(fullest_device(report)),
                    next ? fmt::format("On {} it runs out of memory.", *next)
                         : "No smaller number was tried."));
  }
  name[0] = static_cast<char>(std::toupper(name[0]));
  write_output(
      "-", fmt::format("{} {} fits{}: {}. {}\n", name, batch,
                       report.simulated ? " a simulated " + printable(report.simulated->gpu) : "",
                       peak_words(fullest_device(report)),
                       next ? fmt::format("{} {} runs out of memory.", name, *next)
                            : "No larger one was tried."));
}

// When it stands for the number of ranks, that is its command's last word.
estimate::Placeholder placeholder_of(const FitOptions& options) {
  const RunOptions& run = options.run;
  const bool varies = varies_world(run);
  launch::parse_world(varies ? std::to_string(launch::kLargestWorld) : run.world_size, run.ranks,
                      run.simulate.has_value());
  if (run.world_size) launch::check_simulated_gpu(run.simulate.value_or(""));
  if (!varies) return {run.command, options.vary};
  const std::string size = run.world_size.value_or("");
  const std::string name = estimate::Placeholder({size}, options.vary).name();
  std::vector<std::string> words = run.command;
  if (name != "batch" && command_line(words).find("{batch}") != std::string::npos)
    throw Error("only one of {} and {{batch}} can vary; write a number for the other", size);
  words.push_back(size);
  return {words, name};
}

Trial try_and_tell(const RunOptions& run, const estimate::Placeholder& placeholder, uint64_t value,
                   const Path& folder, Json& runs) {
  if (!run.quiet)
    say(fmt::format("run {}: trying {} {}", runs.size() + 1, placeholder.name(), value));
  Trial trial = try_value(run, placeholder, value, folder);
  runs.push_back(run_json(value, trial));
  if (!run.quiet)
    say(trial.fits ? "  it fits: " + peak_words(fullest_device(trial.report))
                   : "  it runs out of memory");
  return trial;
}

void fit_world(const FitOptions& options, const RunOptions& run,
               const estimate::Placeholder& placeholder, estimate::Range range,
               const Path& folder) {
  const bool has_most = options.most || options.max_batch;
  range.most =
      std::min(range.most, has_most ? launch::kLargestWorld : std::max(kMostGpus, range.least));
  estimate::Fewest search(range, launch::cards_of_host(run.simulate.value_or("")));
  report::Report best;
  Json runs = Json::array();
  while (const std::optional<uint64_t> size = search.next()) {
    Trial trial = try_and_tell(run, placeholder, *size, folder, runs);
    search.tried(*size, trial.fits);
    if (trial.fits || !search.fitting()) best = std::move(trial.report);
  }
  if (const std::optional<uint64_t> found = search.fitting())
    return conclude_fit(options, placeholder.name(), *found, search.failing(), best, runs);
  std::ranges::for_each(render::failure_lines(best), say);
  throw Error("the job does not fit even on {}",
              counted(search.failing().value_or(0), "GPU", "GPUs"));
}

}  // namespace

int fit(const FitOptions& options) {
  RunOptions run = options.run;
  const estimate::Placeholder placeholder = placeholder_of(options);
  const std::string& name = placeholder.name();
  const estimate::Range range = range_of(options);
  run.whole_generations = !run.steps;
  // The optimizer's state is made in the first step, so only the second has all of it.
  if (!run.steps) run.steps = "2";
  const launch::TemporaryFolder scratch("gpumem_fit");
  const Path folder = run.output ? Path(*run.output) : scratch.path();
  std::error_code error;
  if (create_directories(folder, error); error)
    throw Error("cannot make {}: {}", folder.string(), error.message());
  if (run.json) check_writable(*run.json);
  if (varies_world(run)) {
    fit_world(options, run, placeholder, range, folder);
    return 0;
  }

  estimate::Search search(placeholder, range);
  report::Report best;
  Json runs = Json::array();
  while (const std::optional<uint64_t> batch = search.next()) {
    Trial trial = try_and_tell(run, placeholder, *batch, folder, runs);
    // Later runs start with the ranks that this one turned out to need.
    const auto world = trial.report.simulated ? trial.report.simulated->world : std::nullopt;
    if (world && world->chosen && !run.ranks) run.ranks = render::wider_choice(*world);
    if (trial.fits) {
      note_fitting(search, *batch, trial);
      best = std::move(trial.report);
    } else if (*batch == range.least) {
      std::ranges::for_each(render::failure_lines(trial.report), say);
      throw Error("not even {} {} fits", name, range.least);
    } else {
      search.failed(*batch, wanted_at_failure(trial.report));
    }
  }
  const uint64_t found = search.fitting();
  conclude_fit(options, name, found,
               found < range.most ? std::optional(found + range.unit) : std::nullopt, best, runs);
  return 0;
}

}  // namespace gpumem::cli

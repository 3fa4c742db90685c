#include "analyzer/doctor/calibration.h"

#include <algorithm>

#include "analyzer/base/strings.h"
#include "analyzer/doctor/plan.h"
#include "analyzer/document/json.h"
#include "analyzer/launch/installation.h"
#include "analyzer/launch/profile_file.h"

namespace gpumem::doctor {
namespace {

using Numbers = std::vector<uint64_t>;

constexpr int kNotMeasured = 1;
// A first context is taken to be alone on the card if a second one is no smaller than by this.
constexpr uint64_t kContextsDifferBy = uint64_t{64} << 20;

// Nothing records a real card's probe, so that it measures the driver and not us.
ProbeOutput run_probe(const Workspace& workspace, const std::optional<std::string>& simulate) {
  std::vector<std::string> command{launch::probe_path("gpumem-probe"), "measure"};
  if (simulate) {
    command.insert(command.begin(),
                   {"/proc/self/exe", "run", "--quiet", "--overwrite", "-o",
                    absolute(workspace.folder() / "capture"), "--simulate=" + *simulate});
  }
  ProbeOutput output = workspace.run(command);
  if (const auto reason = output[kSkippedKey]) {
    throw Error("there is no GPU to measure: {}; run this on a machine that has one", *reason)
        .with_status(kNotMeasured);
  }
  if (const auto error = output[kFailedKey]) throw Error("{}", *error).with_status(kNotMeasured);
  if (!output["context"]) throw Error("the probe {}", output.ending).with_status(kNotMeasured);
  return output;
}

Numbers samples_of(const ProbeOutput& output, const std::string& key) {
  Numbers samples;
  for (const std::string& word : split(output[key].value_or(""), ' ')) {
    if (const auto number = whole_number(word)) samples.push_back(*number);
  }
  return samples;
}

Json exact_size(uint64_t bytes) {
  if (bytes > 0 && bytes % (1 << 20) == 0) return fmt::format("{}MiB", bytes >> 20);
  return bytes > 0 && bytes % (1 << 10) == 0 ? Json(fmt::format("{}KiB", bytes >> 10))
                                             : Json(bytes);
}

// The middle sample, between the smallest and the largest.
Json range_of(Numbers samples, Json (*text)(uint64_t)) {
  std::ranges::sort(samples);
  if (samples.front() == samples.back()) return text(samples.front());
  return {{"size", text(samples[samples.size() / 2])},
          {"least", text(samples.front())},
          {"most", text(samples.back())}};
}

void add_context(const ProbeOutput& card, Calibration& result) {
  const uint64_t first = samples_of(card, "context").at(0);
  const Numbers second = samples_of(card, "second_context");
  result.profile["context"] = exact_size(first);
  if (second.empty()) {
    result.warnings.push_back(fmt::format(
        "the context includes whatever other programs hold, since a second one could not be "
        "measured: {}",
        card["no-second_context"].value_or("the probe " + card.ending)));
  } else if (first > second[0] + kContextsDifferBy) {
    result.profile["context"] = exact_size(second[0]);
    result.warnings.push_back(
        fmt::format("other programs hold about {} of the card, which the profile leaves out; if "
                    "they were busy, measure again when the card is idle",
                    human_size(first - second[0])));
  }
}

Json describe_card(const ProbeOutput& card) {
  Json profile = {
      {"schema", fmt::format("{}1", launch::kProfileSchema)},
      {"note", card["simulated"] ? "Measured on the simulator, and not on a GPU."
                                 : fmt::format("Measured on a GPU, with a driver for CUDA {}.",
                                               card["version"].value_or("?"))},
      {"name", card["name"].value_or("?")},
      {"compute_capability", card["compute_capability"].value_or("")}};
  for (const char* key : {"multiprocessors", "threads_per_multiprocessor"})
    profile[key] = samples_of(card, key).at(0);
  for (const char* key : {"shared_memory", "l2_cache"})
    profile[key] = exact_size(samples_of(card, key).at(0));
  if (const auto access = card["peer_access"]) profile["peer_access"] = access == "true";
  profile["capacity"] = exact_size(samples_of(card, "capacity").at(0));
  return profile;
}

// Each workspace as a percentage of what the simulator's rule gives for the same problem.
Numbers shares_of(const Numbers& measured, const Numbers& by_rule) {
  Numbers shares;
  for (size_t index = 0; index < std::min(measured.size(), by_rule.size()); ++index) {
    if (by_rule[index] > 0)
      shares.push_back((100 * measured[index] + by_rule[index] / 2) / by_rule[index]);
  }
  return shares;
}

}  // namespace

Calibration calibrate(const Workspace& workspace, const std::optional<std::string>& simulate) {
  const ProbeOutput card = run_probe(workspace, simulate);
  Calibration result{describe_card(card), {}};
  add_context(card, result);
  // The rules depend on the card, so the simulator is asked with what is known of it so far.
  const Path bare = absolute(workspace.folder() / "card.json");
  write_output(bare, json_text(result.profile));
  const ProbeOutput rules = run_probe(workspace, bare.string());

  std::map<std::string, std::vector<std::string>> missing;  // by reason
  const auto add = [&](const std::string& key, const Numbers& samples, Json (*text)(uint64_t)) {
    if (!samples.empty()) {
      result.profile[key] = range_of(samples, text);
    } else {
      const ProbeOutput& failed = card[key] ? rules : card;
      missing[failed["no-" + key].value_or("the probe " + failed.ending)].push_back(key);
    }
  };
  for (const char* key : {"cublas_handle", "cudnn_handle", "cusolver_handle", "cusparse_handle"})
    add(key, samples_of(card, key), exact_size);
  for (const char* key : {"cudnn_workspace", "cufft_workspace", "cusolver_workspace"}) {
    add(key, shares_of(samples_of(card, key), samples_of(rules, key)),
        [](uint64_t share) -> Json { return fmt::format("{}%", share); });
  }
  for (const auto& [reason, keys] : missing) {
    result.warnings.push_back(fmt::format(
        "the simulator will still guess {}: {}{}", listed(keys), reason,
        reason.ends_with("loaded") ? "; put its folder in LD_LIBRARY_PATH to measure it" : ""));
  }
  return result;
}

}  // namespace gpumem::doctor

#include "analyzer/advice/advice.h"

#include <fmt/format.h>

#include "analyzer/advice/adviser.h"
#include "analyzer/advice/tensors.h"
#include "analyzer/base/strings.h"
#include "analyzer/render/site_text.h"

namespace gpumem::advice {
namespace {

// One of the report's devices, and the processes on it.
class DeviceAdvice {
 public:
  DeviceAdvice(const replay::Run& run, const report::Report& report, size_t index)
      : run_(run), report_(report), device_(report.devices[index]), parts_(run.parts(index)) {
    std::erase_if(parts_, [&](replay::Part part) {
      return run.counters(part).peak + run.counters(part).failures == 0;
    });
    std::ranges::stable_sort(parts_, std::greater(), [&](replay::Part part) {
      return std::pair(has_died(part), run.counters(part).peak);
    });
  }

  bool is_past_oom() const { return report_.simulated && report_.simulated->past_oom; }
  const replay::Parts& parts() const { return parts_; }
  // Whether several processes held the card at its peak.
  bool is_shared() const {
    return std::ranges::none_of(
        parts_, [&](auto part) { return run_.counters(part).peak == device_.peak; });
  }

  // Nothing if there can be no advice, or too little of the log was kept.
  std::optional<Story> story(replay::Part part) const {
    const capture::Summary& summary = run_.process(part.process);
    const bool may_advise = summary.has_uses || is_past_oom() ||
                            summary.pools_on(part.account).is_only(format::Pool::pytorch);
    if (!may_advise || !summary.knows_layers ||
        summary.has_pool_totals(format::in_use_of(part.account)))
      return std::nullopt;
    return read_story(run_, part, has_died(part));
  }

  // Of a card. On a real one, a failure shows how much was left to the process.
  std::optional<uint64_t> room(const Story& story) const {
    const report::OutOfMemory* failure = fatal_failure(story.part);
    if (is_shared() || !device_.capacity ||
        (failure != nullptr && failure->pool && failure->pool->verdict == "pool_limit"))
      return std::nullopt;
    if (device_.detail && device_.detail->unlimited_capacity) return device_.capacity;
    if (report_.simulated)
      return *device_.capacity - std::min(*device_.capacity, contexts(story.part));
    return run_.counters(story.part).peak;
  }

  uint64_t contexts(replay::Part part) const {
    uint64_t count = 1;
    for (const capture::SimulatorRecord& record : run_.capture.simulators) {
      if (record.pid == run_.process(part.process).pid) count = record.most_contexts.value_or(1);
    }
    return count * (report_.simulated ? report_.simulated->context.value_or(0) : 0);
  }

  bool has_died(replay::Part part) const { return fatal_failure(part) != nullptr; }

 private:
  const report::OutOfMemory* fatal_failure(replay::Part part) const {
    const report::OutOfMemory* last = nullptr;
    if (!report_.detail) return last;
    for (const report::OutOfMemory& failure : report_.detail->out_of_memory) {
      if (failure.device == device_.device && failure.host == device_.host &&
          failure.pid == run_.process(part.process).pid)
        last = &failure;
    }
    return last != nullptr && !last->recovered ? last : nullptr;
  }

  const replay::Run& run_;
  const report::Report& report_;
  const report::Device& device_;
  replay::Parts parts_;  // the one that is advised comes first
};

// Why what that process needs cannot be worked out, or null.
const char* why_needs_are_unknown(const std::optional<Story>& story, const Adviser* adviser) {
  if (!story || story->is_cut_short || story->is_excerpt || adviser == nullptr)
    return "not all of its blocks are known; if the run is long, shorten it with --steps";
  if (story->fatal_request) return "it ran out of memory all the same";
  const bool has_other_pool = std::ranges::any_of(story->blocks, [&](const Block& block) {
    const format::Maker maker = story->run.sites.maker(story->part.process, block.site);
    return !story->has_pool && maker != format::Maker::none && !has_no_cache(maker);
  });
  if (has_other_pool || (story->has_pool && !story->is_pytorchs))
    return "gpumem has no model of its framework's pool";
  return adviser->knows_allocator()
             ? nullptr
             : "gpumem's model of PyTorch's allocator does not fit its settings";
}

class ReportAdvice {
 public:
  ReportAdvice(const replay::Run& run, report::Report& report, size_t index)
      : run_(run), report_(report), device_(report.devices[index]), own_(run, report, index) {}

  void add(std::vector<report::Advice>& all) {
    for (const replay::Part part : own_.parts()) {
      const bool is_advised = part.process == own_.parts()[0].process;
      report::Outlook outlook;
      if (is_advised || own_.is_past_oom()) outlook = outlook_of(part, is_advised ? &all : nullptr);
      for (report::Device& device : report_.processes[part.process].devices) {
        if (device.device == device_.device && device.detail) device.detail->outlook = outlook;
      }
      if (is_advised) {
        whole_ = outlook;
      } else if (whole_.needs && outlook.needs) {
        whole_.needs = own_.is_shared() ? *whole_.needs + *outlook.needs
                                        : std::max(whole_.needs, outlook.needs);
      } else {
        whole_.needs.reset();
      }
    }
    if (device_.detail) device_.detail->outlook = whole_;
  }

 private:
  void note(FindingKind kind, replay::Part part, const std::string& sentence) {
    report_.findings.push_back(
        {kind, fmt::format("process {} on {}: {}", run_.process(part.process).pid,
                           render::device_label(device_.device, device_.host), sentence)});
  }

  // Only a process with `advice` to add to gets any.
  report::Outlook outlook_of(replay::Part part, std::vector<report::Advice>* advice) {
    report::Outlook outlook;
    const std::optional<Story> story = own_.story(part);
    std::optional<Adviser> adviser;
    if (story) adviser.emplace(*story, device_, own_.room(*story));
    const char* why =
        own_.is_past_oom() ? why_needs_are_unknown(story, adviser ? &*adviser : nullptr) : "";
    if (why != nullptr && *why != '\0')
      note(FindingKind::needs_unknown, part, fmt::format("what it needs is not known: {}", why));
    if (why == nullptr && adviser) outlook.needs = adviser->smallest_room({}) + own_.contexts(part);
    if (advice == nullptr) return outlook;
    note_gaps(part, story);
    if (!story || !adviser) return outlook;
    // A later peak is one that nothing is known of.
    const format::Account account =
        story->has_pool ? format::in_use_of(part.account) : part.account;
    if (story->is_cut_short &&
        Replay(*story, {}).highest().bytes < run_.counters({part.process, account}).peak)
      return outlook;
    for (Adviser::Item& item : adviser->items()) {
      if (own_.is_shared())
        item.advice.message +=
            fmt::format(" The saving is that of process {} alone.", story->summary.pid);
      advice->push_back(std::move(item.advice));
    }
    Choice choice;
    if (!own_.is_shared())
      outlook.plan = adviser->plan(own_.has_died(part) || outlook.needs > device_.capacity, choice);
    if (outlook.plan && outlook.needs)
      outlook.plan->needs = adviser->smallest_room(choice) + own_.contexts(part);
    if (story->is_pytorchs && !story->summary.snapshot)
      outlook.tensors = tensors_at(*story, adviser->peak_time());
    return outlook;
  }

  void note_gaps(replay::Part part, const std::optional<Story>& story) {
    const capture::Summary& summary = run_.process(part.process);
    const bool may_have_had_some =
        summary.has_uses ||
        (summary.digest && summary.pools_on(part.account).is_only(format::Pool::pytorch));
    if (may_have_had_some && run_.is_thinned(part.process)) {
      note(FindingKind::no_advice, part,
           story ? "advice is for the steps that were kept around the peak, so a dropped step may "
                   "limit a saving. What needs the whole run, such as advice on fragmentation or "
                   "on older blocks, is left out"
                 : "there is no advice, since events were dropped; use --steps, or raise "
                   "--max-capture");
      if (!story) return;
    }
    if (!summary.has_uses) return;
    if (!story ||
        (story->has_pool && !story->is_pytorchs && summary.has_frameworks_pool(part.account))) {
      note(FindingKind::no_advice, part,
           "there is no advice, since gpumem does not see how its framework uses tensors");
    } else if (summary.stacks.empty()) {
      note(FindingKind::no_advice, part, "advice needs stacks, and none were recorded");
    } else if (story->is_pytorchs &&
               std::ranges::count(story->works, WorkKind::torch_operator, &Work::kind) == 0) {
      note(FindingKind::no_advice, part,
           "advice needs PyTorch's operators, and they were not followed");
    } else if (story->is_cut_short) {
      note(FindingKind::no_advice, part,
           fmt::format("advice covers only its first {} blocks; shorten the run with --steps",
                       grouped(replay::kMostBlocks)));
    } else if (!story->blind_launches.empty()) {
      note(FindingKind::no_advice, part,
           fmt::format("there may be less advice than there could be: the arguments of {} are not "
                       "known, so each counts as a use of every block",
                       counted(story->blind_launches.size(), "launch", "launches")));
    }
  }

  const replay::Run& run_;
  report::Report& report_;
  report::Device& device_;
  DeviceAdvice own_;
  report::Outlook whole_;
};

// Each stretch keeps its highest and its last level.
Curve curve_of(const Story& story, const Adviser& adviser, const Choice& choice) {
  constexpr size_t kMostStretches = 3000;
  Curve all;
  auto clock = story.clock.begin();
  adviser.each_level(choice, [&](Time time, uint64_t level) {
    while (clock + 1 != story.clock.end() && clock[1].first <= time) ++clock;
    all.emplace_back(clock->second, level);
  });
  Curve kept;
  const size_t length = all.size() / kMostStretches + 1;
  for (size_t first = 0; first < all.size(); first += length) {
    const auto stretch = std::span(all).subspan(first, std::min(length, all.size() - first));
    const auto highest = std::ranges::max_element(stretch, {}, &Curve::value_type::second);
    kept.push_back(*highest);
    if (highest + 1 != stretch.end()) kept.push_back(stretch.back());
  }
  return kept;
}

}  // namespace

void add_advice(const replay::Run& run, report::Report& report) {
  if (!report.detail) return;
  std::vector<report::Advice> all;
  for (report::Process& process : report.processes) {
    for (report::Device& device : process.devices) {
      if (device.detail) device.detail->outlook.emplace();
    }
  }
  // A large job's ranks are mostly alike, so only the fullest is advised; --rank gives another's.
  constexpr size_t kMostDevicesAdvised = 64;
  const bool is_large = report.devices.size() > kMostDevicesAdvised &&
                        !(report.simulated && report.simulated->past_oom);
  const auto fullest = std::ranges::max_element(report.devices, {}, [](const report::Device& one) {
    return std::pair(one.failed_allocations > 0, one.peak);
  });
  for (size_t index = 0; index < report.devices.size(); ++index) {
    report::Device& device = report.devices[index];
    if (device.detail) device.detail->outlook.emplace();
    if (!is_large || &device == &*fullest) ReportAdvice(run, report, index).add(all);
  }
  std::ranges::stable_sort(all, std::greater(), &report::Advice::saves);
  report.advice = std::move(all);
  report.advised = std::ranges::any_of(run.capture.processes, &capture::Summary::has_uses);
}

Curves curves_of(const replay::Run& run, const report::Report& report, size_t index) {
  const std::vector<report::Advice> shown = report.advice.value_or(std::vector<report::Advice>());
  const report::Device& device = report.devices[index];
  const DeviceAdvice own(run, report, index);
  Curves curves{std::vector<Curve>(shown.size()), {}};
  const std::optional<Story> story =
      shown.empty() || own.parts().empty() ? std::nullopt : own.story(own.parts()[0]);
  if (!story || own.is_shared()) return curves;
  const Adviser adviser(*story, device, own.room(*story));
  for (const Adviser::Item& item : adviser.items()) {
    const auto same =
        std::ranges::find_if(shown, [&](const auto& one) { return one.is_same_as(item.advice); });
    if (same == shown.end()) continue;
    curves.by_item[same - shown.begin()] = curve_of(*story, adviser, {item.proposal});
  }
  if (!device.detail || !device.detail->outlook || !device.detail->outlook->plan) return curves;
  Choice choice;
  adviser.plan(own.has_died(story->part) || device.detail->outlook->needs > device.capacity,
               choice);
  curves.of_plan = curve_of(*story, adviser, choice);
  return curves;
}

}  // namespace gpumem::advice

#include "analyzer/gates/limit_gates.h"

#include <fmt/format.h>

#include <set>

#include "analyzer/base/strings.h"
#include "analyzer/gates/layer_figures.h"
#include "analyzer/gates/patterns.h"
#include "analyzer/gates/unseen_pools.h"
#include "analyzer/render/site_text.h"

namespace gpumem::gates {
namespace {

using report::Device;
using report::Report;

constexpr size_t kHoldersListed = 5;

std::string excess_text(const Figure& figure, uint64_t limit) {
  const auto [value, allowed] = both_sizes(figure.low, limit);
  std::string text =
      fmt::format("is {}{}, over its limit", figure.is_exact() ? "" : "at least ", value);
  text +=
      limit == 0 ? " of 0" : fmt::format(" of {} by {}", allowed, human_size(figure.low - limit));
  if (figure.sites.empty() || figure.sites[0].stack.empty()) return text;
  const report::Site& first = figure.sites[0];
  return fmt::format("{}: {} from {}", text,
                     first.bytes == figure.low ? "all" : human_size(first.bytes),
                     render::one_line(first));
}

// `what` is the figure's name in JSON, and in words.
Result judge_figure(const std::string& gate, const Subject& subject,
                    const std::pair<std::string, std::string>& what, const Figure& figure,
                    uint64_t limit) {
  Result result{subject, gate, figure.against(limit), "", what.first};
  if (figure.is_exact()) result.value = figure.low;
  result.limit = limit;
  std::string text;
  if (result.outcome == Outcome::failed) {
    text = excess_text(figure, limit);
    result.holders = figure.sites;
    result.holders.resize(std::min(figure.sites.size(), kHoldersListed));
  } else if (result.outcome == Outcome::passed) {
    text = fmt::format("is {}, within its limit of {}", figure.text(), human_size(limit));
  } else if (figure.high == UINT64_MAX) {
    text = "is not known: " + figure.doubt;
  } else {
    text = fmt::format("is {}, and its limit of {} lies in that range: {}", figure.text(),
                       human_size(limit), figure.doubt);
  }
  if (!figure.steps.empty() && result.outcome != Outcome::cannot_judge)
    text += fmt::format(" (over {})", figure.steps);
  result.message = fmt::format("{} {} {}", subject.text(), what.second, text);
  return result;
}

Result judge(const std::string& gate, const Subject& subject, Kind kind, const Figure& figure,
             uint64_t limit) {
  return judge_figure(gate, subject, {names(kind).figure, names(kind).words}, figure, limit);
}

bool is_named(const Device& device, const std::string& name) {
  return device.device == name || (device.uuid && lower_case(*device.uuid) == name);
}

// A stray context has no pool and no steps, and should not leave those gates unjudged.
bool is_bystander(const Report& report, const Device& device) {
  const auto is_idle = [](const Device& one) { return one.allocations == 0; };
  return is_idle(device) && !std::ranges::all_of(report.devices, is_idle);
}

class Judge {
 public:
  Judge(const Report& report, Verdict& verdict) : report_(report), verdict_(verdict) {}

  // `own` rules take the place of the `general` limits. The gate is the budget if there are any.
  void devices(const Limits& general, const std::vector<Rule>* own) {
    if (report_.devices.empty() && !general.empty()) {
      verdict_.cannot_judge(own != nullptr ? "budget" : names(general.begin()->first).gate,
                            "no GPU's memory was used, only managed, pinned or imported memory");
    }
    std::set<const Rule*> matched;
    const auto judge_all = [&](const Device& device, Limits limits) {
      for (const Rule& rule : own != nullptr ? *own : kNoRules) {
        if (!is_named(device, rule.pattern)) continue;
        matched.insert(&rule);
        for (const auto& [kind, limit] : rule.limits) limits[kind] = limit;
      }
      for (const auto& [kind, limit] : limits) {
        Figure figure = figure_of(report_, device, kind);
        if (kind == Kind::in_use) figure = with_unseen_pools(std::move(figure), report_, device);
        verdict_.results.push_back(judge(own != nullptr ? "budget" : names(kind).gate,
                                         {device.device, device.host}, kind, figure, limit));
      }
    };
    for (const Device& device : report_.devices)
      judge_all(device, is_bystander(report_, device) ? Limits() : general);
    // A leak is one in any memory, but these have no share in a card's peak.
    for (const Device& other : others_) {
      Limits limits = general;
      std::erase_if(limits, [&](const auto& entry) {
        if (!other.detail) return true;
        const bool has_growth = other.detail->growth_per_step || other.detail->growth_doubt;
        return entry.first != Kind::leak && !(entry.first == Kind::growth && has_growth);
      });
      judge_all(other, limits);
    }
    for (const Rule& rule : own != nullptr ? *own : kNoRules) {
      // Memory of these kinds that was never used is known to be 0.
      const bool is_gpu = rule.pattern != "managed" && rule.pattern != "pinned";
      if (matched.contains(&rule)) continue;
      if (is_gpu) {
        unmatched(rule, "device", {rule.pattern}, "the run used " + device_names(), true);
        continue;
      }
      if (is_beyond_snapshots({rule.pattern}, rule.pattern + " memory")) continue;
      for (const auto& [kind, limit] : rule.limits)
        verdict_.results.push_back(judge("budget", {rule.pattern}, kind, {0, 0}, limit));
    }
  }

  void scopes(const Rule& rule) {
    if (is_beyond_snapshots({rule.device, {}, {}, rule.pattern}, "scopes")) return;
    const size_t before = verdict_.results.size();
    std::map<std::string, const report::Scope*> seen;
    for (const report::Scope& scope : report_.detail ? report_.detail->scopes : kNoScopes) {
      seen[scope.name] = &scope;
      for (const Device& device : report_.devices) {
        if (device.device == scope.device && device.host == scope.host &&
            matches_path(rule.pattern, scope.name))
          apply(rule, device, scope, {device.device, device.host, {}, scope.name});
      }
    }
    for (const auto& [name, scope] : seen) {
      if (matches_path(rule.pattern, name)) other_leaks(rule, *scope, {{}, {}, {}, name});
    }
    if (lacks_sites({rule.device, {}, {}, rule.pattern})) return;
    if (report_.has_finding(FindingKind::too_many_scopes)) {
      return verdict_.cannot_judge("budget",
                                   "the run has too many scopes, and some were not recorded",
                                   {rule.device, {}, {}, rule.pattern});
    }
    if (verdict_.results.size() > before) return;
    const bool saw_all = report_.detail && !report_.has_finding(FindingKind::nvtx_off);
    unmatched(rule, "scope", {rule.device, {}, {}, rule.pattern}, what_there_is(seen, "scopes"),
              saw_all);
  }

  void libraries(const Rule& rule) {
    if (is_beyond_snapshots({rule.device, {}, {}, {}, rule.pattern}, "libraries")) return;
    const size_t before = verdict_.results.size();
    std::map<std::string, report::Library> seen;
    bool saw_all = !report_.has_finding(FindingKind::thinned);
    for (const Device& device : report_.devices) {
      saw_all = saw_all && device.detail;
      if (!device.detail || !device.detail->libraries) continue;
      for (const report::Library& library : *device.detail->libraries) {
        saw_all = saw_all && library.library;
        if (!library.library) continue;
        seen[*library.library] = library;
        if (matches_library(rule.pattern, *library.library))
          apply(rule, device, library, {device.device, device.host, {}, {}, library.library});
      }
    }
    for (const Device& other : others_) {
      for (const report::Site& site : figure_of(report_, other, Kind::leak).sites) {
        if (site.library) seen[*site.library].library = site.library;
      }
    }
    for (const auto& [name, library] : seen) {
      if (matches_library(rule.pattern, name)) other_leaks(rule, library, {{}, {}, {}, {}, name});
    }
    if (lacks_sites({rule.device, {}, {}, {}, rule.pattern}) || verdict_.results.size() > before)
      return;
    unmatched(rule, "library", {rule.device, {}, {}, {}, rule.pattern},
              what_there_is(seen, "libraries"), saw_all);
  }

  void layers(const LayerRule& rule) {
    const Subject whole{.device = rule.device, .layer = rule.pattern};
    if (is_beyond_snapshots(whole, "layers")) return;
    const auto* layers =
        report_.detail && report_.detail->layers ? &*report_.detail->layers : nullptr;
    if (layers == nullptr || report_.has_finding(FindingKind::no_layers) ||
        report_.has_finding(FindingKind::layers_incomplete) ||
        report_.has_finding(FindingKind::too_many_sites))
      return verdict_.cannot_judge(
          "budget", "the run's layers are not known, or not all; its report says why", whole);
    const size_t before = verdict_.results.size();
    std::map<std::string, report::TypeBytes> seen;
    for (const Device& device : report_.devices) {
      if (rule.device && !is_named(device, *rule.device)) continue;
      const bool sees_cache = layers_have_kv_cache(*layers, device);
      for (const auto& [name, bytes] : layers_with_parts(*layers, device)) {
        seen[name] = bytes;
        if (matches(rule.pattern, name))
          judge_layer(rule, {.device = device.device, .host = device.host, .layer = name}, bytes,
                      sees_cache);
      }
    }
    if (verdict_.results.size() == before)
      unmatched(rule, "layer", whole, what_there_is(seen, "layers"), true);
  }

 private:
  static inline const std::vector<Rule> kNoRules;
  static inline const std::vector<report::Scope> kNoScopes;

  bool is_beyond_snapshots(const Subject& subject, const std::string& what) {
    if (report_.is_of_snapshots())
      verdict_.cannot_judge("budget", "a snapshot does not know the run's " + what, subject);
    return report_.is_of_snapshots();
  }

  // If so, the rule may still fail, but cannot pass.
  bool lacks_sites(const Subject& subject) {
    if (!report_.has_finding(FindingKind::too_many_sites)) return false;
    verdict_.cannot_judge(
        "budget", "some of the run's sites were not recorded; raise --max-capture", subject);
    return true;
  }

  void apply(const Rule& rule, const Device& device, const auto& part, const Subject& subject) {
    if (rule.device ? !is_named(device, *rule.device) : is_bystander(report_, device)) return;
    for (const auto& [kind, limit] : rule.limits)
      verdict_.results.push_back(
          judge("budget", subject, kind, figure_of(report_, device, part, kind), limit));
  }

  void judge_layer(const LayerRule& rule, const Subject& subject, const report::TypeBytes& bytes,
                   bool sees_cache) {
    for (const auto& [type, limit] : rule.type_limits) {
      if (type == report::kKvCache && !sees_cache) {
        verdict_.cannot_judge(
            "budget", "no layer has a KV cache that gpumem knows, or it lies outside the pool",
            subject);
        continue;
      }
      const bool is_total = type == report::kOther;
      const uint64_t value = is_total ? bytes.sum() : bytes[type];
      verdict_.results.push_back(
          judge_figure("budget", subject,
                       {is_total ? "total" : report::kTypeNames[type],
                        is_total ? "total" : "memory for " + report::type_words(type)},
                       {value, value}, limit));
    }
  }

  // Of managed and pinned memory, where the scope or library may have any.
  void other_leaks(const Rule& rule, const auto& part, Subject subject) {
    if (rule.device || !rule.limits.contains(Kind::leak)) return;
    for (const Device& other : others_) {
      if (!other.detail) continue;
      subject.device = other.device;
      const Figure leak = figure_of(report_, other, part, Kind::leak);
      if (leak.high > 0)
        verdict_.results.push_back(
            judge("budget", subject, Kind::leak, leak, rule.limits.at(Kind::leak)));
    }
  }

  // A misspelt rule would otherwise pass for ever.
  void unmatched(const Rule& rule, const char* what, const Subject& subject,
                 const std::string& hint, bool saw_all) {
    const std::string text =
        fmt::format("the budget's rule for the {} '{}'{} matches nothing", what, rule.pattern,
                    rule.device ? " on " + *rule.device : "");
    if (rule.optional && saw_all) return verdict_.notes.push_back(text);
    verdict_.cannot_judge(
        "budget",
        fmt::format("{}; {}{}", text, hint,
                    saw_all ? ". If that may happen, give the rule `optional: true`"
                            : ", and may have had more"),
        subject);
  }

  std::string device_names() const {
    std::set<std::string> all;
    for (const Device& device : report_.devices) all.insert(device.device);
    return all.empty() ? "none" : listed({all.begin(), all.end()});
  }

  static std::string what_there_is(const auto& all, const char* plural) {
    constexpr size_t kListed = 8;
    if (all.empty()) return fmt::format("the run shows no {}", plural);
    std::vector<std::string> some;
    some.reserve(all.size());
    for (const auto& [name, part] : all) some.push_back(name);
    if (some.size() > kListed) {
      some.resize(kListed);
      some.push_back(fmt::format("{} more", all.size() - kListed));
    }
    return "the run has " + listed(some);
  }

  const Report& report_;
  Verdict& verdict_;
  const std::vector<Device> others_ = other_devices(report_);
};

}  // namespace

void judge_limits(const Report& report, const Limits& limits, Verdict& verdict) {
  Judge(report, verdict).devices(limits, nullptr);
}

void judge_budget(const Report& report, const Budget& budget, Verdict& verdict) {
  Judge judge(report, verdict);
  judge.devices(budget.limits, &budget.devices);
  for (const Rule& rule : budget.scopes) judge.scopes(rule);
  for (const Rule& rule : budget.libraries) judge.libraries(rule);
  for (const LayerRule& rule : budget.layers) judge.layers(rule);
}

}  // namespace gpumem::gates

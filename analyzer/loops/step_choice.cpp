#include "analyzer/loops/step_choice.h"

#include "analyzer/capture/process_log.h"
#include "analyzer/loops/trend.h"
#include "gpumem/format/layers.h"

namespace gpumem::loops {
namespace {

using format::ScopeId;
using format::StepRank;

enum class Standing : uint8_t {
  none,
  chore,
  in_domain,
  inferred,
  own,
  named_in_domain,
  named,
  chosen
};

Standing standing_of(StepRank rank) {
  switch (rank) {
    case StepRank::chore: return Standing::chore;
    case StepRank::in_domain: return Standing::in_domain;
    case StepRank::inferred: return Standing::inferred;
    case StepRank::nested:
    case StepRank::top_level: return Standing::own;
    case StepRank::named_in_domain: return Standing::named_in_domain;
    case StepRank::named_so: return Standing::named;
    case StepRank::chosen: return Standing::chosen;
    default: return Standing::none;
  }
}

// By scope number: whether most of its calls hold all the phases of one of PyTorch's steps.
std::vector<bool> find_wrappers(const capture::Summary& process, const PhaseScopes& phases) {
  // Any kind of forward pass stands for the others.
  const ScopeId forward = std::max({phases.forward, phases.prefill, phases.decode});
  std::map<ScopeId, uint64_t> last_begun;
  for (const ScopeId phase : {forward, phases.backward, phases.optimizer}) {
    if (phase != ScopeId::none) last_begun[phase] = 0;
  }
  std::vector<int64_t> votes(process.scopes.size() + 1);
  for (capture::ProcessLog log(process, {.times = false, .addresses = false});
       log.step() != capture::ProcessLog::Step::end; log.advance()) {
    const capture::NumberedEvent& event = log.event();
    if (log.step() != capture::ProcessLog::Step::event || !event.has_scope()) continue;
    if (event.type == format::EventType::scope_open) {
      const ScopeId scope = phases.is_forward(event.scope()) ? forward : event.scope();
      if (last_begun.contains(scope)) last_begun[scope] = event.number;
      continue;
    }
    const bool wraps = std::ranges::all_of(
        last_begun, [&](const auto& phase) { return phase.second > event.number - event.size; });
    votes[static_cast<uint32_t>(event.scope())] += wraps ? 1 : -1;
  }
  std::vector<bool> wrappers(votes.size());
  for (size_t number = 0; number < votes.size(); ++number) wrappers[number] = votes[number] > 0;
  return wrappers;
}

// By scope number: whether anything was allocated within it.
std::vector<bool> find_allocating(const capture::Summary& process) {
  std::vector<bool> allocates(process.scopes.size() + 1);
  for (const capture::SiteRecord& site : process.sites)
    allocates[static_cast<uint32_t>(site.scope)] = true;
  // Scopes come after those around them.
  for (size_t number = process.scopes.size(); number > 0; --number) {
    if (allocates[number])
      allocates[static_cast<uint32_t>(process.scopes[number - 1].parent)] = true;
  }
  return allocates;
}

}  // namespace

PhaseScopes::PhaseScopes(const capture::Summary& process) {
  for (uint32_t number = 1; number <= process.scopes.size(); ++number) {
    const capture::ScopeRecord& scope = process.scopes[number - 1];
    if (!scope.is_inferred) continue;
    ScopeId& own = scope.parent == ScopeId::none         ? step
                   : scope.name == format::kForwardName  ? forward
                   : scope.name == format::kPrefillName  ? prefill
                   : scope.name == format::kDecodeName   ? decode
                   : scope.name == format::kBackwardName ? backward
                                                         : optimizer;
    own = ScopeId{number};
  }
}

ScopeId choose_step(const capture::Summary& process, const format::ScopeTotals& totals) {
  const auto ended = [&](ScopeId scope) {
    return scope != ScopeId::none ? totals.calls(scope).ended : 0;
  };
  const PhaseScopes phases(process);
  const std::vector<bool> allocates = find_allocating(process);
  std::vector<bool> wrappers;
  // Beside PyTorch's steps, a range is the step only by its name or by being one of them: neither a
  // part of one, nor something else, nor an epoch.
  const auto contested = [&](ScopeId scope, StepRank rank) {
    const Standing standing = standing_of(rank);
    if (ended(phases.step) < 2 || (rank != StepRank::top_level && rank != StepRank::in_domain &&
                                   rank != StepRank::named_in_domain))
      return standing;
    if (wrappers.empty()) wrappers = find_wrappers(process, phases);
    const bool is_one =
        wrappers[static_cast<uint32_t>(scope)] && 2 * ended(scope) > ended(phases.optimizer);
    return is_one ? Standing::own : Standing::in_domain;
  };

  std::tuple<Standing, bool, bool, bool, uint64_t> best{};
  ScopeId step = ScopeId::none;
  for (uint32_t number = 1; number <= process.scopes.size(); ++number) {
    const ScopeId scope{number};
    const StepRank rank = process.scopes[number - 1].rank;
    if (standing_of(rank) == Standing::none || (ended(scope) < 2 && rank != StepRank::chosen))
      continue;
    // A nested step does better than a top-level scope that is too rare to be judged.
    const decltype(best) merit{contested(scope, rank), ended(scope) >= kFewestSteps,
                               rank != StepRank::nested, allocates[number], ended(scope)};
    if (merit < best) continue;
    best = merit;
    step = scope;
  }
  return step;
}

}  // namespace gpumem::loops

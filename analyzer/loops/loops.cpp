#include "analyzer/loops/loops.h"

#include <map>

#include "analyzer/capture/process_log.h"
#include "analyzer/loops/end_times.h"
#include "analyzer/loops/step_choice.h"
#include "analyzer/loops/trend.h"
#include "gpumem/format/scope_words.h"

namespace gpumem::loops {
namespace {

using capture::NumberedEvent;
using capture::ProcessLog;
using format::EventType;
using format::ScopeId;
using format::StepRank;

constexpr capture::Wanted kFormsOnly{.times = false, .addresses = false};

// Calls visit(event, the frees so far), and on_opening(log).
[[gnu::flatten]] void each_event(const capture::Summary& process, auto visit, auto on_opening) {
  uint64_t frees = 0;
  for (ProcessLog log(process, kFormsOnly); log.step() != ProcessLog::Step::end;
       log.advance_batch()) {
    if (log.step() == ProcessLog::Step::opening) on_opening(log);
    for (const NumberedEvent& each : log.events()) {
      by_type(each, [&](const NumberedEvent& event) {
        // A pool's total is told by an allocation and a free, one of which is empty.
        frees += event.type == EventType::free && event.size > 0 ? 1 : 0;
        visit(event, frees);
      });
    }
  }
}

bool has_jaxs_blocks(const capture::Summary& process) {
  return std::ranges::any_of(process.devices, [&](const auto& device) {
    return process.pools_on(device.first).contains(format::Pool::jax) &&
           !process.has_pool_totals(format::in_use_of(device.first));
  });
}

class LoopFinder {
 public:
  explicit LoopFinder(const capture::Summary& process)
      : process_(process),
        tail_(process, kFormsOnly, process.last_segment),
        phases_(process),
        has_jaxs_blocks_(has_jaxs_blocks(process)),
        loop_of_scope_(process.scopes.size() + 1, SIZE_MAX) {
    while (tail_.step() != ProcessLog::Step::end) tail_.advance_batch();
    found_.step = choose_step(process, tail_.totals().scopes());
    found_.steps = ended(found_.step);
    found_.is_thinned = process.first_segment > 1;
  }

  ProcessLoops find() {
    list_scopes();
    find_alike_sites();
    Repetitions repetitions(process_.sites.size());
    follow_scopes(repetitions);
    found_.kept_sizes = repetitions.kept_sizes();
    drop_set_up();
    keep_to_the_limit();
    add_forward_passes();
    const Repetitions::Periods periods = repetitions.periods();
    follow_unmarked(periods.followed);
    for (const format::SiteId site : periods.past_the_limit)
      found_.past_the_limit.insert(process_.sites[index_of(site)].account);
    for (Loop& loop : found_.loops) {
      loop.is_followed = std::ranges::any_of(found_.loops, [&](const Loop& other) {
        return other.is_long_enough() && other.ends[0].events > loop.ends.back().events &&
               (other.is_marked || other.frees_as_it_goes());
      });
    }
    add_times(process_, found_);
    return std::move(found_);
  }

 private:
  struct Candidate {
    Loop loop;
    EndPicker picker = {};
    uint64_t main_step = 0;  // the last that ended before its own last call did
    uint64_t interleavings = 0;
  };

  const capture::ScopeRecord& record(ScopeId scope) const {
    return process_.scopes[index_of(scope)];
  }
  uint64_t ended(ScopeId scope) const {
    return scope != ScopeId::none ? tail_.totals().scopes().calls(scope).ended : 0;
  }
  bool is_work(ScopeId scope) const {
    return record(scope).is_inferred || record(scope).rank == StepRank::chosen ||
           format::is_named_like_work(record(scope).name) ||
           (scope == found_.step && has_jaxs_blocks_ &&
            (record(scope).name.starts_with("jit_") || record(scope).name.starts_with("pmap_")));
  }
  // XLA has one for each operator and compilation, whose calls come from all over the program.
  bool is_xlas_range(const capture::ScopeRecord& scope) const {
    return has_jaxs_blocks_ && scope.name.starts_with("Xla");
  }
  bool is_step_sure() const { return found_.step != ScopeId::none && is_work(found_.step); }

  void add_candidate(ScopeId scope, Loop::Kind kind) {
    const StepRank rank = record(scope).rank;
    const bool is_librarys = rank == StepRank::in_domain ||
                             (rank == StepRank::never && record(scope).parent == ScopeId::none);
    Loop loop{.kind = kind, .scope = scope, .ends = {}};
    loop.is_main = scope == found_.step &&
                   (kind != Loop::Kind::inference || ended(phases_.backward) < kFewestSteps);
    loop.is_work = is_work(scope);
    loop.is_marked = loop.is_main || loop.is_work || !is_librarys;
    loop_of_scope_[static_cast<uint32_t>(scope)] = candidates_.size();
    candidates_.push_back({loop});
  }

  // The step, and each scope that repeats and is no part of another such, nor of a chore.
  void list_scopes() {
    std::vector<ScopeId> scopes;
    is_covered_.assign(process_.scopes.size() + 1, false);
    for (uint32_t number = 1; number <= process_.scopes.size(); ++number) {
      const ScopeId scope{number};
      const capture::ScopeRecord& own = record(scope);
      const bool is_inside = is_covered_[static_cast<uint32_t>(own.parent)];
      const bool is_chore = format::is_named_like_a_chore(own.name) || is_xlas_range(own);
      is_covered_[number] =
          is_inside || is_chore || own.is_inferred || ended(scope) >= kFewestSteps;
      const uint64_t fewest = is_work(scope) ? kFewestJudged : kFewestSteps;
      if (scope == found_.step || (!is_inside && !is_chore && ended(scope) >= fewest))
        scopes.push_back(scope);
    }
    std::ranges::stable_sort(scopes, std::greater(), [&](ScopeId scope) {
      return std::tuple(scope == found_.step, is_work(scope), !record(scope).is_inferred);
    });
    for (const ScopeId scope : scopes) {
      if (scope == phases_.step) add_candidate(scope, Loop::Kind::training);
      add_candidate(scope, scope == phases_.step ? Loop::Kind::inference : Loop::Kind::scope);
    }
  }

  void find_alike_sites() {
    using Origin = std::tuple<format::StackId, format::Account, format::Kind, format::Role>;
    std::map<Origin, std::vector<format::SiteId>> alike;
    for (const capture::SiteRecord& site : process_.sites) {
      found_.first_alike.push_back(static_cast<format::SiteId>(found_.first_alike.size() + 1));
      if (ended(site.scope) == 1)
        alike[{site.stack, site.account, site.kind, site.role}].push_back(
            found_.first_alike.back());
    }
    for (const auto& [origin, sites] : alike) {
      if (sites.size() < kFewestSteps) continue;
      for (const format::SiteId site : sites) found_.first_alike[index_of(site)] = sites[0];
    }
  }

  struct SiteFacts {
    format::SiteId first_alike;
    bool is_segment;
    bool may_be_unmarked;
  };
  std::vector<SiteFacts> site_facts() const {
    std::vector<SiteFacts> facts;
    facts.reserve(process_.sites.size());
    for (const capture::SiteRecord& site : process_.sites) {
      // A snapshot does not mark a model's calls, so its layers would seem to be a loop.
      facts.push_back({found_.first_alike[facts.size()], site.role == format::Role::pool_segment,
                       !process_.snapshot && !is_covered_[static_cast<uint32_t>(site.scope)]});
    }
    return facts;
  }

  void follow_scopes(Repetitions& repetitions) {
    // What comes before steps that are sure is their set-up.
    // So is what comes before the only call of a model.
    const bool has_one_call = found_.step == ScopeId::none && phases_.step != ScopeId::none;
    bool is_unmarked = !is_step_sure() && !has_one_call;
    format::SiteId moving = format::SiteId::none;
    const std::vector<SiteFacts> facts = site_facts();
    const auto visit = [&, sites = std::span(facts)](const NumberedEvent& event, uint64_t frees) {
      if ((!is_unmarked || in_pytorchs_step_) && repetitions.add_known(event)) return;
      if (event.has_site()) {
        const SiteFacts site = sites[index_of(event.site)];
        if (event.type == EventType::move_out) moving = site.first_alike;
        if (event.type == EventType::move_in) found_.last_move = event.number;
        if (site.is_segment) {
          if (event.type == EventType::move_in) repetitions.became_segment(moving, event.size);
          return;
        }
        repetitions.add(site.first_alike, event,
                        is_unmarked && !in_pytorchs_step_ && site.may_be_unmarked);
      } else if (event.has_scope()) {
        const bool opens = event.type == EventType::scope_open;
        if (event.scope() == found_.step) is_unmarked = !opens && event.address >= found_.steps;
        if (has_one_call && event.scope() == phases_.step) is_unmarked = true;
        note_scope(event.scope(), opens);
        follow_forward_passes(event, frees);
        if (!opens) end_call(event, frees);
      }
    };
    each_event(process_, visit, [&](const ProcessLog& log) {
      repetitions.on_opening();
      found_.segments[log.opening().events()] = log.segment();
    });
  }

  void note_scope(ScopeId scope, bool opens) {
    if (scope == phases_.step) {
      in_pytorchs_step_ = opens;
      if (opens) has_backward_ = false;
    } else if (record(scope).is_inferred) {
      in_phase_ = opens;
      has_backward_ |= scope == phases_.backward;
    } else if (scope == found_.step) {
      in_main_step_ = opens;
    }
  }

  // Those that come many in a row within one step, once training has begun.
  void follow_forward_passes(const NumberedEvent& event, uint64_t frees) {
    has_trained_ |= event.scope() == phases_.backward;
    if (event.scope() == phases_.step || event.scope() == phases_.backward) {
      in_a_row_ = 0;
      first_in_row_.clear();
    }
    if (!phases_.is_forward(event.scope()) || event.type == EventType::scope_open || !has_trained_)
      return;
    first_in_row_.push_back({0, event.number, frees});
    if (++in_a_row_ < kFewestSteps) return;
    for (StepEnd& end : first_in_row_) {
      end.step = ++forward_passes_.loop.count;
      forward_passes_.picker.add(end);
    }
    first_in_row_.clear();
  }

  void add_forward_passes() {
    Loop& loop = forward_passes_.loop;
    loop.ends = forward_passes_.picker.ends();
    if (loop.is_long_enough()) found_.loops.push_back(std::move(loop));
  }

  void end_call(const NumberedEvent& event, uint64_t frees) {
    if (event.scope() == found_.step) main_step_ = event.address;
    size_t index = loop_of_scope_[static_cast<uint32_t>(event.scope())];
    if (index == SIZE_MAX) return;
    if (event.scope() == phases_.step && has_backward_) --index;
    Candidate& candidate = candidates_[index];
    Loop& loop = candidate.loop;
    // A part of a step is judged with the step.
    if (event.scope() != found_.step &&
        ((in_main_step_ && found_.steps >= kFewestSteps) || (in_phase_ && !loop.is_work)))
      return;
    // Where the log was thinned, the warm-up is among what was dropped.
    if (loop.count == 0 && found_.is_thinned) loop.count = event.address - 1;
    candidate.interleavings += std::exchange(candidate.main_step, main_step_) != main_step_ ? 1 : 0;
    candidate.picker.add({++loop.count, event.number, frees});
  }

  // Scopes are numbered in the order of their first calls, which holds for a thinned log too.
  bool precedes_the_steps(const Loop& loop) const {
    return is_step_sure() && !loop.is_work && loop.scope < found_.step &&
           (loop.ends.empty() || found_.loops.empty() ||
            loop.ends.back().events < found_.loops[0].ends[0].events);
  }

  void drop_set_up() {
    for (Candidate& candidate : candidates_) {
      Loop& loop = candidate.loop;
      loop.ends = candidate.picker.ends();
      // What is called between the steps, as on a cache's miss, is judged with them.
      const bool is_interleaved = !loop.is_main && !loop.is_work && found_.steps >= kFewestSteps &&
                                  candidate.interleavings > std::max<size_t>(loop.count / 4, 1);
      if (is_interleaved || precedes_the_steps(loop)) continue;
      if (found_.is_thinned && !loop.is_long_enough()) note_dropped(loop);
      if (loop.ends.size() >= kFewestJudged) found_.loops.push_back(loop);
    }
  }

  void note_dropped(const Loop& loop) {
    const uint64_t trained = std::min(ended(phases_.backward), ended(loop.scope));
    const uint64_t calls = loop.kind == Loop::Kind::training    ? trained
                           : loop.kind == Loop::Kind::inference ? ended(loop.scope) - trained
                                                                : ended(loop.scope);
    if (calls < kFewestSteps) return;
    for (const format::Account account : accounts_kept_in(loop))
      found_.dropped.emplace_back(loop.scope, account);
  }

  std::vector<format::Account> accounts_kept_in(const Loop& loop) const {
    std::vector<format::Account> accounts;
    for (format::Account account = 0; account < format::kAccounts; ++account) {
      if (static_cast<int64_t>(tail_.totals().scopes().figures(loop.scope, account).net) > 0)
        accounts.push_back(account);
    }
    return accounts;
  }

  // Of too many loops, those that kept nothing are the first to go.
  void keep_to_the_limit() {
    std::vector<Loop>& loops = found_.loops;
    if (loops.size() <= kMostLoops) return;
    std::ranges::stable_partition(loops, [&](const Loop& loop) {
      return loop.scope == found_.step || !accounts_kept_in(loop).empty();
    });
    for (const Loop& loop : std::span(loops).subspan(kMostLoops)) {
      for (const format::Account account : accounts_kept_in(loop))
        found_.past_the_limit.insert(account);
    }
    loops.resize(kMostLoops);
  }

  void follow_unmarked(std::vector<Period> periods) {
    std::erase_if(periods, [&](const Period& period) {
      return std::ranges::any_of(found_.loops, [&](const Loop& loop) {
        return loop.is_marked &&
               period.lies_mostly_in(loop.ends[0].events, loop.ends.back().events);
      });
    });
    if (periods.empty()) return;
    std::vector<std::vector<size_t>> by_site(process_.sites.size());
    std::vector<Candidate> unmarked;
    for (const Period& period : periods) {
      by_site[index_of(period.call.site)].push_back(unmarked.size());
      unmarked.push_back({{.kind = Loop::Kind::unmarked, .site = period.call.site, .ends = {}}});
    }
    for (size_t index = 0; index < by_site.size(); ++index)
      by_site[index] = by_site[index_of(found_.first_alike[index])];
    const auto visit = [&](const NumberedEvent& event, uint64_t frees) {
      if (event.type != EventType::allocation) return;
      for (const size_t index : by_site[index_of(event.site)]) {
        if (!periods[index].has(event)) continue;
        unmarked[index].picker.add({++unmarked[index].loop.count, event.number - 1, frees});
      }
    };
    each_event(process_, visit, [](const ProcessLog&) {});
    for (Candidate& candidate : unmarked) {
      candidate.loop.ends = candidate.picker.ends();
      if (candidate.loop.is_long_enough()) found_.loops.push_back(std::move(candidate.loop));
    }
  }

  const capture::Summary& process_;
  ProcessLog tail_;
  const PhaseScopes phases_;
  const bool has_jaxs_blocks_;
  ProcessLoops found_;
  std::vector<Candidate> candidates_;
  // By scope number. Of PyTorch's step it is inference, and training is the one before.
  std::vector<size_t> loop_of_scope_;
  std::vector<bool> is_covered_;

  Candidate forward_passes_{
      {.kind = Loop::Kind::forward_passes, .ends = {}, .is_marked = true, .is_work = true}};
  std::vector<StepEnd> first_in_row_;  // until it is known to be long enough
  uint64_t in_a_row_ = 0;
  bool has_trained_ = false;

  uint64_t main_step_ = 0;
  bool in_main_step_ = false;
  bool in_pytorchs_step_ = false;
  bool in_phase_ = false;
  bool has_backward_ = false;
};

}  // namespace

bool Loop::is_long_enough() const {
  return ends.size() >= kFewestJudged && ends[ends.size() - kFewestJudged].step > kWarmUpSteps;
}

bool Loop::frees_as_it_goes() const {
  return 2 * (ends.back().frees - ends[0].frees) >= ends.back().step - ends[0].step;
}

ProcessLoops find_loops(const capture::Summary& process) { return LoopFinder(process).find(); }

}  // namespace gpumem::loops

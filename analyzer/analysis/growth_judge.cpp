#include "analyzer/analysis/growth_judge.h"

#include <fmt/format.h>

#include "analyzer/base/strings.h"
#include "analyzer/capture/uncached_pools.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/table.h"
#include "analyzer/report/frames.h"
#include "gpumem/format/scope_words.h"

namespace gpumem::analysis {
namespace {

constexpr uint64_t kLongQuiet = 2'000'000'000;
constexpr size_t kLongestScopeShown = 60;

class GrowthJudge {
 public:
  GrowthJudge(const replay::Run& run, replay::Part part)
      : run_(run), part_(part), process_(run.growth.of(part.process)) {}

  GrowthVerdict judge() {
    std::optional<LoopVerdict> flat;
    for (size_t index = 0; index < process_.loops.size(); ++index) {
      const loops::Loop& loop = process_.loops[index];
      if (!loop.is_long_enough()) continue;
      LoopVerdict verdict = judge_loop(index);
      if (verdict.per_step > 0) {
        verdict_.loops.push_back(std::move(verdict));
      } else if (!flat && (loop.is_marked || loop.frees_as_it_goes())) {
        flat = std::move(verdict);
      }
    }
    std::ranges::stable_sort(verdict_.loops, std::greater(), &LoopVerdict::per_step);
    if (verdict_.loops.empty() && flat) verdict_.loops.push_back(std::move(*flat));
    for (size_t index = 0; index < process_.loops.size(); ++index) doubt_if_short(index);
    if (process_.is_thinned) doubt_what_was_dropped();
    for (const auto& [series, doubt] : doubts_) {
      if (!verdict_.doubt && !is_told(series)) verdict_.doubt = doubt;
    }
    if (!verdict_.doubt &&
        std::ranges::any_of(process_.past_the_limit,
                            [&](format::Account account) { return is_ours(account); }))
      verdict_.doubt = fmt::format(
          "more than {} loops kept memory, which is too many to follow; put a scope named step "
          "around each step",
          loops::kMostLoops);
    return std::move(verdict_);
  }

 private:
  using Series = replay::Growth::Series;
  enum class Meaning : uint8_t { growth, doubtful, bounded };

  bool is_ours(format::Account account) const {
    return format::device_of(account) == part_.account;
  }
  bool is_told(size_t series) const {
    return told_.contains(process_.series[series].part_of.value_or(series));
  }
  bool has_exited() const { return run_.endings[part_.process] == replay::Ending::exited; }

  std::string site_words(replay::Group group) const {
    const report::Site site = run_.sites.site(group, {});
    return site.stack.empty() ? "a site" : render::one_line(site);
  }
  std::string scope_words(format::ScopeId scope) const {
    return render::shortened(run_.sites.scope_path(part_.process, scope), kLongestScopeShown);
  }
  std::string loop_words(const loops::Loop& loop) const {
    if (loop.kind == loops::Loop::Kind::scope)
      return fmt::format("{} calls of the scope {}", grouped(loop.count), scope_words(loop.scope));
    if (loop.kind == loops::Loop::Kind::forward_passes)
      return fmt::format("{} forward passes with no backward pass", grouped(loop.count));
    if (loop.kind != loops::Loop::Kind::unmarked) {
      return fmt::format("{} of PyTorch's {} steps", grouped(loop.count),
                         loop.kind == loops::Loop::Kind::training ? "training" : "inference");
    }
    const report::Stack& stack = run_.sites.stack(
        part_.process, run_.process(part_.process).sites[index_of(loop.site)].stack);
    return fmt::format("{} repeats of an allocation{}", grouped(loop.count),
                       stack.empty() ? "" : " in " + render::headline_and_caller(stack));
  }

  // Whether the process went on for long after the loop, in work that allocates nothing.
  bool ran_on_after(const loops::Loop& loop) const {
    const capture::Summary& summary = run_.process(part_.process);
    std::optional<uint64_t> end = summary.end_time;
    for (const capture::RunRecord& record : run_.capture.runs) {
      if (!end && run_.endings[part_.process] == replay::Ending::stopped &&
          record.host == summary.host)
        end = record.stopped_at;
    }
    const uint64_t last = loop.last_end_time;
    const uint64_t length = last - loop.first_end_time;
    if (!end) return !loop.frees_as_it_goes();
    return *end > last + std::max(length, has_exited() ? kLongQuiet : 0);
  }

  // A loop that builds a model rises as one that leaks does. What tells them apart is what the
  // program does next, and whether it gives the memory back.
  Meaning meaning_of(size_t index, const Series& series, loops::Readings readings) const {
    const loops::Loop& loop = process_.loops[index];
    const loops::StepEnd& last = loop.ends.back();
    const bool is_freed = static_cast<int64_t>(series.now.bytes + series.torn_down) <=
                          readings.front().bytes / 2 + readings.back().bytes / 2;
    // The results of an evaluation, or the states of a model that is unrolled.
    if (!loop.is_main && series.gave_back_at(process_.last_allocation) > last.events)
      return Meaning::bounded;
    if (!loop.is_main && series.emptied_at > last.events) {
      // The same in fewer blocks, or the cache of a sequence, which one block holds.
      const auto& totals = process_.tracks[index].first_totals;
      const bool goes_first = totals.contains(series.account) &&
                              series.others_then >= totals.at(series.account) / 4 * 3;
      const loops::Readings judged = loops::after_warm_up(readings);
      const auto began = std::ranges::find_if(judged, &loops::Reading::blocks);
      const bool is_one_buffer = began != judged.end() && readings.back().blocks <= began->blocks;
      if (process_.last_allocation > series.emptied_at || (is_one_buffer && goes_first))
        return Meaning::bounded;
    }
    if (loop.is_work || (loop.is_marked && !loop.is_followed)) return Meaning::growth;

    // An interpreter gives a pool's blocks back at its exit, whether they were leaked or not.
    const bool in_pool = is_pooled(series);
    const bool works = loop.frees_as_it_goes();
    if (loop.is_followed) {
      const bool is_leaked = !is_freed && !in_pool && has_exited();
      if (loop.is_main ? works || is_leaked : works && is_leaked) return Meaning::growth;
      const uint64_t after = run_.totals(part_.process).events() - last.events;
      return works && last.events - loop.ends[0].events > after ? Meaning::doubtful
                                                                : Meaning::bounded;
    }
    if (!works && (in_pool ? process_.steps >= loops::kFewestSteps : is_freed))
      return Meaning::bounded;
    const bool is_unclear = (is_freed && !(in_pool && works)) || ran_on_after(loop);
    return is_unclear ? Meaning::doubtful : Meaning::growth;
  }

  bool is_pooled(const Series& series) const {
    return format::is_in_use(series.account) &&
           !has_only_uncached_pools(run_.process(part_.process), format::device_of(series.account));
  }

  bool is_growth(size_t loop, size_t series, loops::Readings readings) {
    const Meaning meaning = meaning_of(loop, process_.series[series], readings);
    if (meaning == Meaning::doubtful) {
      doubts_.emplace_back(
          series,
          fmt::format("{} keeps more with each of {}, which may be a leak or the program's set-up; "
                      "put a scope named `step` around each step",
                      site_words(process_.series[series].group), loop_words(process_.loops[loop])));
    }
    return meaning == Meaning::growth;
  }

  void tell(LoopVerdict& verdict, size_t index, int64_t per_step, int64_t blocks) {
    const Series& series = process_.series[index];
    const format::Holding holding{static_cast<uint64_t>(per_step), static_cast<uint64_t>(blocks)};
    verdict.per_step =
        static_cast<int64_t>(static_cast<uint64_t>(verdict.per_step) + holding.bytes);
    verdict.growing[series.group] += holding;
    if (format::is_device(series.account) &&
        run_.counters({part_.process, format::in_use_of(series.account)}).allocations > 0)
      verdict.outside[series.group] += holding;
  }

  // Site by site, so that what shrinks hides nothing. Each is told in the first loop that shows it.
  LoopVerdict judge_loop(size_t loop) {
    LoopVerdict verdict{loop_words(process_.loops[loop])};
    std::set<size_t> told;
    std::vector<size_t> once;
    uint64_t decline = 0;
    // A whole comes before its parts.
    for (const auto& [index, changes] : process_.tracks[loop].changes) {
      const Series& series = process_.series[index];
      if (!is_ours(series.account) || is_told(index) || changes.back().end == 0) continue;
      if (is_only_rounding(loop, series.part_of.value_or(index))) continue;
      const std::vector<loops::Reading> readings = process_.readings(loop, index);
      const loops::Readings judged = loops::after_warm_up(readings);
      // Blocks of one size count by themselves where the site's others shrink or wobble.
      if (series.part_of && (grows_as_a_whole(loop, *series.part_of) ||
                             loops::falls_in(judged.first(judged.size() - 1)) > 0 ||
                             loops::rises_in(judged.first(judged.size() / 2 + 1)) == 0))
        continue;
      if (const int64_t per_step = loops::growth_of(readings); per_step > 0) {
        if (!is_growth(loop, index, readings)) continue;
        tell(verdict, index, per_step, readings.back().blocks);
        told.insert(series.part_of.value_or(index));
      } else if (!series.part_of) {
        decline += loops::decline_of(readings);
        if (loops::rises_in(judged) == 1) once.push_back(index);
      }
    }
    std::erase_if(once, [&](size_t index) { return told.contains(index); });
    told_.merge(told);
    judge_together(loop, once, verdict);
    if (verdict.growing.empty()) verdict.per_step = static_cast<int64_t>(decline);
    return verdict;
  }

  bool grows_as_a_whole(size_t loop, size_t series) const {
    return process_.tracks[loop].changes.contains(series) &&
           loops::growth_of(process_.readings(loop, series)) > 0;
  }

  // JAX rounds a request up to as much as twice its size, by the gap that it gets. In a short loop
  // the same arrays can so seem to grow. One that does rises in most steps, or doubles.
  bool is_only_rounding(size_t loop, size_t index) const {
    constexpr uint64_t kLongestShortLoop = 32;
    if (process_.loops[loop].count > kLongestShortLoop) return false;
    const Series& series = process_.series[index];
    const capture::Summary& summary = run_.process(part_.process);
    const report::PoolSet pools = summary.pools_on(part_.account);
    if (!pools.contains(format::Pool::jax) || !format::is_in_use(series.account) ||
        summary.has_pool_totals(series.account) || !process_.tracks[loop].changes.contains(index))
      return false;
    const report::Stack stack = run_.sites.site(series.group, {}).stack;
    if (!pools.is_only(format::Pool::jax) &&
        (stack.empty() || !report::is_compiled_function(stack[0])))
      return false;
    const std::vector<loops::Reading> readings = process_.readings(loop, index);
    const loops::Readings judged = loops::after_warm_up(readings);
    return judged.back().blocks <= judged.front().blocks &&
           judged.back().bytes / 2 < judged.front().bytes &&
           3 * loops::rises_in(judged) <= 2 * (judged.size() - 1);
  }

  // A leak may come from a new site at every step, and then only the sum shows it.
  void judge_together(size_t loop, const std::vector<size_t>& once, LoopVerdict& verdict) {
    constexpr size_t kFewestSites = 4;
    if (once.size() < kFewestSites) return;
    std::vector<loops::Reading> sum(process_.loops[loop].ends.size());
    std::map<size_t, loops::Reading> gains;
    for (const size_t index : once) {
      const std::vector<loops::Reading> readings = process_.readings(loop, index);
      const loops::Reading& first = loops::after_warm_up(readings)[0];
      const bool is_kept = readings.back().bytes > first.bytes;
      if (is_kept && meaning_of(loop, process_.series[index], readings) != Meaning::growth)
        continue;
      if (is_kept) gains[index] = {0, change(first, readings.back()), readings.back().blocks};
      for (size_t end = 0; end < sum.size(); ++end) {
        sum[end] = {readings[end].step, plus(sum[end].bytes, readings[end].bytes),
                    plus(sum[end].blocks, readings[end].blocks)};
      }
    }
    const loops::Readings judged = loops::after_warm_up(sum);
    if (gains.size() < kFewestSites || loops::rises_in(judged) < kFewestSites ||
        loops::growth_of(sum) == 0)
      return;
    const int64_t whole = change(judged.front(), judged.back());
    for (size_t end = 1; end < judged.size(); ++end) {
      if (change(judged[end - 1], judged[end]) > whole / 2) return;
    }
    // Each site has its share, rounded so that the shares add up.
    const uint64_t steps = std::max<uint64_t>(judged.back().step - judged.front().step, 1);
    uint64_t bytes = 0;
    for (const auto& [index, gain] : gains) {
      const uint64_t before = (bytes + steps - 1) / steps;
      bytes += gain.bytes;
      tell(verdict, index, static_cast<int64_t>((bytes + steps - 1) / steps - before), gain.blocks);
      told_.insert(index);
    }
  }

  // These wrap around, as the levels of a damaged capture may.
  static int64_t plus(int64_t one, int64_t other) {
    return static_cast<int64_t>(static_cast<uint64_t>(one) + static_cast<uint64_t>(other));
  }
  static int64_t change(const loops::Reading& from, const loops::Reading& to) {
    return plus(plus(to.bytes, ~from.bytes), 1);
  }

  void doubt_if_short(size_t index) {
    const loops::Loop& loop = process_.loops[index];
    if (loop.is_long_enough() || !(loop.is_work || loop.is_main)) return;
    for (const auto& [number, changes] : process_.tracks[index].changes) {
      const Series& series = process_.series[number];
      if (!is_ours(series.account)) continue;
      const std::vector<loops::Reading> readings = process_.readings(index, number);
      const bool is_given_back = series.emptied_at > loop.ends.back().events &&
                                 process_.last_allocation > series.emptied_at;
      if (loops::rises_in(readings) + 1 < readings.size() || is_given_back ||
          readings.back().blocks <= readings.front().blocks || spans_a_longer(loop))
        continue;
      doubts_.emplace_back(number,
                           fmt::format("{} keeps more with each of {}, and a trend takes six steps",
                                       site_words(series.group), loop_words(loop)));
    }
  }

  // As a few epochs are, whose steps have been judged.
  bool spans_a_longer(const loops::Loop& loop) const {
    return std::ranges::any_of(process_.loops, [&](const loops::Loop& other) {
      return other.is_long_enough() && other.ends[0].events <= loop.ends[0].events &&
             other.ends.back().events >= loop.ends[loop.ends.size() - 2].events;
    });
  }

  // Whether the least that the account held from then on rose twice, after the first quarter of the
  // time that was dropped.
  bool rose_while_dropped(format::Account account) const {
    if (!process_.dropped_floors.contains(account)) return false;
    const std::vector<loops::Reading>& floors = process_.dropped_floors.at(account);
    size_t rises = 0;
    int64_t least = floors.back().bytes;
    for (size_t index = floors.size(); index-- > floors.size() / 4;) {
      rises += floors[index].bytes < least ? 1 : 0;
      least = std::min(least, floors[index].bytes);
    }
    return rises >= 2;
  }

  // The steps that are left say nothing of an earlier loop, or of a leak that comes more rarely.
  void doubt_what_was_dropped() {
    for (const auto& [scope, account] : process_.dropped) {
      if (!is_ours(account) || verdict_.doubt) continue;
      verdict_.doubt = fmt::format(
          "the scope {} kept memory in calls whose events were dropped; raise --max-capture",
          scope_words(scope));
    }
    for (size_t index = 0; index < process_.series.size(); ++index) {
      const Series& series = process_.series[index];
      if (!is_ours(series.account) || series.part_of) continue;
      const bool is_total = series.group == replay::SiteTable::kUnknown;
      if (series.before_log.count < 2 && !is_total) continue;
      const bool is_leaked = has_exited() && !is_pooled(series) &&
                             series.before_log.count >= loops::kFewestSteps &&
                             series.now.bytes + series.torn_down >= series.before_log.bytes &&
                             !is_of_a_chore(series.group);
      if (!is_leaked && (series.emptied_at > 0 && series.emptied_at < process_.last_allocation))
        continue;
      if (!is_leaked && !rose_while_dropped(series.account)) continue;
      doubts_.emplace_back(
          index, fmt::format("{} gathered {} while events were dropped; raise --max-capture",
                             site_words(series.group), human_size(series.before_log.bytes)));
    }
  }

  bool is_of_a_chore(replay::Group group) const {
    return format::is_named_like_a_chore(run_.sites.site(group, {}).scope.value_or(""));
  }

  const replay::Run& run_;
  const replay::Part part_;
  const replay::Growth::Process& process_;
  GrowthVerdict verdict_;
  std::set<size_t> told_;
  std::vector<std::pair<size_t, std::string>> doubts_;  // by series
};

}  // namespace

GrowthVerdict judge_growth(const replay::Run& run, replay::Part part) {
  return GrowthJudge(run, part).judge();
}

}  // namespace gpumem::analysis

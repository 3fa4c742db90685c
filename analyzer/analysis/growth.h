// Each process's steps, and what grows from one to the next after the warm-up. Where a log was
// dropped, it judges the steps that are left.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analyzer/analysis/site_table.h"
#include "analyzer/analysis/trend.h"
#include "analyzer/capture/process_log.h"

namespace gpumem::analysis {

class Growth {
 public:
  Growth(const capture::Capture& capture, const SiteTable& sites);

  void on_event(size_t process, const format::Event& event) {
    ProcessState& state = processes_[process];
    if (state.scope == format::ScopeId::none) return;
    if (event.has_site()) {
      add(state, index_of(event.site), change_of(event));
    } else if (event.type == format::EventType::scope_close && event.scope() == state.scope) {
      end_step(state, event.address);
    }
  }
  void on_opening(size_t process, const format::Totals& opening);
  void on_coarse(size_t /*process*/, const capture::CoarseLevel& /*level*/) {}
  void on_end(size_t /*process*/) {}

  // Of the process that made the most.
  std::optional<report::Steps> steps() const;

  // The process's step, if it has one, and how many of them ended.
  std::pair<format::ScopeId, uint64_t> step_of(size_t process) const {
    return {processes_[process].scope, processes_[process].judged.last};
  }

  struct Result {
    int64_t per_step = 0;
    Holdings growing;  // bytes a step, and the blocks that each held in the end
  };
  // Nothing with too few steps.
  std::optional<Result> of(size_t process, format::Account account) const;

 private:
  struct Series {
    format::Account account;
    std::optional<Group> group;  // none for the account's total
    Trend trend = {};
    uint64_t count = 0;
  };
  struct SiteState {
    size_t own;
    size_t total;
    format::Holding now = {};
  };
  struct ProcessState {
    format::ScopeId scope = format::ScopeId::none;
    StepRange judged;
    uint64_t next = 0;
    std::vector<SiteState> sites;
    std::vector<Series> series;
  };

  static void add(ProcessState& state, size_t index, const format::Holding& change) {
    SiteState& site = state.sites[index];
    site.now += change;
    for (const size_t number : {site.own, site.total}) {
      state.series[number].trend.add(change.bytes, state.judged, state.next);
      if (state.next <= state.judged.last) state.series[number].count += change.count;
    }
  }
  static void end_step(ProcessState& state, uint64_t number);

  const SiteTable& sites_;
  std::vector<ProcessState> processes_;
};

}  // namespace gpumem::analysis

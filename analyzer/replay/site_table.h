// The run's sites. A process's sites that read the same, in stack and scope, are one, and so are
// those of different processes.
#pragma once

#include <map>
#include <set>
#include <unordered_set>
#include <vector>

#include "analyzer/capture/capture.h"
#include "analyzer/report/report.h"

namespace gpumem::replay {

using Group = uint32_t;

// What each group holds.
using Holdings = std::map<Group, format::Holding>;

class SiteTable {
 public:
  // For bytes whose holder is not known.
  static constexpr Group kUnknown = 0;

  explicit SiteTable(const capture::Capture& capture);

  Group group(size_t process, format::SiteId site) const {
    return groups_[process][index_of(site)];
  }
  const report::Stack& stack(size_t process, format::StackId stack) const;
  // Its names from the outermost on, between slashes.
  const std::string& scope_path(size_t process, format::ScopeId scope) const {
    return scope_paths_[process][index_of(scope)];
  }

  std::optional<std::string> library(Group group) const;
  // As the shim found, or in an older capture as the site's stack suggests.
  format::Maker maker(size_t process, format::SiteId site) const {
    return makers_[process][index_of(site)];
  }
  report::Site site(Group group, format::Holding holding) const;
  // Past `most`, the smallest become one site with no stack.
  report::Sites sites(const Holdings& holdings, size_t most = SIZE_MAX) const;

  // Of `holding(SiteTotals, SiteRecord)` over the process's sites in that account.
  template <class Pick>
  void add(Holdings& holdings, size_t process, const format::Totals& totals,
           format::Account account, Pick holding) const {
    const auto& records = capture_.processes[process].sites;
    for (size_t index = 0; index < records.size(); ++index) {
      if (records[index].account != account) continue;
      const format::Holding held = holding(totals.sites()[index], records[index]);
      if (!held.empty()) holdings[groups_[process][index]] += held;
    }
  }

  const std::vector<report::Finding>& findings() const { return findings_; }

 private:
  struct Identity {
    report::SharedStack stack;
    std::optional<std::string> scope;
  };

  const capture::Capture& capture_;
  std::unordered_set<report::SharedStack, report::Stack::Hash> stacks_;
  std::vector<std::vector<const report::SharedStack*>> stacks_by_process_;  // by StackId, with none
  std::vector<std::vector<std::string>> scope_paths_;
  std::vector<Identity> identities_;
  std::vector<std::vector<Group>> groups_;
  std::vector<std::vector<format::Maker>> makers_;
  std::vector<report::Finding> findings_;
};

}  // namespace gpumem::replay

#include "analyzer/gates/ignored_leaks.h"

#include <fmt/format.h>

#include <map>

#include "analyzer/base/strings.h"
#include "analyzer/gates/patterns.h"

namespace gpumem::gates {

std::vector<std::string> IgnoredLeaks::remove_from(report::Report& report) {
  std::map<std::string, uint64_t> ignored;
  const auto remove = [&](report::Holders& holders, bool counted) {
    if (!holders.leaks) return;
    std::erase_if(*holders.leaks, [&](const report::Site& site) {
      bool matched = false;
      for (const std::string& pattern : patterns_) {
        if (!matches_site(pattern, site.stack, site.scope)) continue;
        matched = true;
        if (counted) ignored[pattern] += site.bytes;
      }
      if (!matched) return false;
      const compare::Holder holder = compare::holders_of({site})[0];
      removed_.emplace(holder.place, holder.scope);
      return true;
    });
  };
  for (report::Device& device : report.devices) {
    if (device.detail) remove(*device.detail, true);
  }
  for (report::Process& process : report.processes) {
    for (report::Device& device : process.devices) {
      if (device.detail) remove(*device.detail, false);
    }
  }
  if (report.detail) {
    for (report::OtherMemory& other : report.detail->other_memory) remove(other, true);
  }
  std::vector<std::string> notes;
  for (const std::string& pattern : patterns_) {
    notes.push_back(fmt::format(
        "the budget's ignore_leaks pattern '{}' matches {}", pattern,
        ignored.contains(pattern) ? human_size(ignored[pattern]) + " of leaks" : "nothing"));
  }
  return notes;
}

bool IgnoredLeaks::covers(const compare::Holder& leak) const {
  const report::Stack stack = leak.stack.empty() ? compare::frames_of(leak.place) : leak.stack;
  return (leak.stack.empty() && removed_.contains({leak.place, leak.scope})) ||
         std::ranges::any_of(patterns_, [&](const std::string& pattern) {
           return matches_site(pattern, stack, leak.scope);
         });
}

}  // namespace gpumem::gates

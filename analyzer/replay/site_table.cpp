#include "analyzer/replay/site_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "analyzer/frameworks/framework.h"
#include "analyzer/report/frames.h"
#include "analyzer/symbols/stacks.h"

namespace gpumem::replay {
namespace {

format::Maker maker_by_stack(const report::Stack& stack) {
  for (const report::Frame& frame : stack) {
    const std::string library = frame.library.value_or("");
    for (const frameworks::Framework& framework : frameworks::all()) {
      const char* start = framework.library_in_older_captures;
      if (start != nullptr && library.starts_with(start)) return framework.maker;
    }
  }
  return format::Maker::none;
}

// A worker that runs none of the program's code goes on with the stack that started its work, and
// a compiled function with the stack that called it.
report::Stack continued(report::Stack stack, const report::Stack& start) {
  const bool is_compiled = !stack.empty() && report::is_compiled_function(stack[0]);
  if (is_compiled || (report::has_own_frames(start) && !report::has_own_frames(stack)))
    stack.append(start);
  return stack;
}

// Tells a stack that an earlier process had too, without naming its frames: a job's ranks have
// nearly all in common.
class StackKeys {
 public:
  void begin(const capture::Summary& process) {
    own_modules_ = {0};
    for (const capture::ModuleRecord& module : process.modules) {
      const auto identity =
          std::tie(module.name, module.path, module.build_id, module.size, module.changed);
      own_modules_.push_back(modules_.try_emplace(identity, modules_.size() + 1).first->second);
    }
    own_python_.clear();
    for (const report::Frame& frame : process.python_frames)
      own_python_.push_back(python_.try_emplace(frame, python_.size()).first->second);
  }

  std::string key(const capture::StackRecord& stack, const void* start) const {
    std::vector<uint64_t> words{reinterpret_cast<uintptr_t>(start), stack.native.size()};
    words.reserve(2 + 2 * stack.native.size() + stack.python.size());
    for (const capture::FrameRecord frame : stack.native)
      words.insert(words.end(), {own_modules_[frame.module], frame.offset});
    for (const auto& call : stack.python)
      words.push_back(2 * own_python_[call.number] + (call.is_entry ? 1 : 0));
    return {reinterpret_cast<const char*>(words.data()), sizeof(uint64_t) * words.size()};
  }

 private:
  std::map<std::tuple<std::string, std::string, std::string, uint64_t, uint64_t>, uint64_t>
      modules_;
  std::map<report::Frame, uint64_t> python_;
  std::vector<uint64_t> own_modules_;
  std::vector<uint64_t> own_python_;
};

}  // namespace

SiteTable::SiteTable(const capture::Capture& capture) : capture_(capture) {
  const symbols::SymbolStore store(capture);
  for (const std::string& path : store.missing_paths()) {
    findings_.push_back(
        {FindingKind::no_symbols,
         fmt::format("{} is gone or has been rebuilt, so its frames are offsets; put "
                     "the file that ran in a folder that GPUMEM_SYMBOL_PATH names",
                     path)});
  }

  const report::SharedStack* no_stack = &*stacks_.emplace().first;
  identities_.push_back({*no_stack, std::nullopt});
  std::map<std::pair<const report::SharedStack*, std::optional<std::string>>, Group> known;
  StackKeys keys;
  std::unordered_map<std::string, const report::SharedStack*> named;
  for (const capture::Summary& process : capture.processes) {
    auto& stacks = stacks_by_process_.emplace_back(1, no_stack);
    keys.begin(process);
    for (uint32_t number = 1; number <= process.stacks.size(); ++number) {
      const capture::StackRecord& record = process.stacks[number - 1];
      const report::SharedStack* start = stacks[static_cast<uint32_t>(record.start)];
      const report::SharedStack* unshared = nullptr;
      const report::SharedStack*& stack =
          capture.processes.size() > 1 ? named[keys.key(record, start)] : unshared;
      if (stack == nullptr) {
        stack = &*stacks_
                      .emplace(continued(
                          symbols::named_stack(store, process, format::StackId{number}), *start))
                      .first;
      }
      stacks.push_back(stack);
    }
    auto& paths = scope_paths_.emplace_back();
    for (const capture::ScopeRecord& scope : process.scopes) {
      paths.push_back(scope.parent == format::ScopeId::none
                          ? scope.name
                          : paths[index_of(scope.parent)] + "/" + scope.name);
    }
    auto& groups = groups_.emplace_back();
    auto& makers = makers_.emplace_back();
    for (const capture::SiteRecord& site : process.sites) {
      makers.push_back(site.maker ? *site.maker
                                  : maker_by_stack(*stacks[static_cast<uint32_t>(site.stack)]));
      if (site.kind == format::Kind::pool_total) {
        groups.push_back(kUnknown);
        continue;
      }
      const report::SharedStack* stack = stacks[static_cast<uint32_t>(site.stack)];
      Identity identity{*stack, std::nullopt};
      if (site.scope != format::ScopeId::none) identity.scope = paths[index_of(site.scope)];
      const auto [entry, is_new] = known.try_emplace({stack, identity.scope}, identities_.size());
      if (is_new) identities_.push_back(std::move(identity));
      groups.push_back(entry->second);
    }
  }
}

const report::Stack& SiteTable::stack(size_t process, format::StackId stack) const {
  return *stacks_by_process_[process][static_cast<uint32_t>(stack)];
}

std::optional<std::string> SiteTable::library(Group group) const {
  const report::Stack& stack = identities_[group].stack;
  return stack.empty() ? std::nullopt : stack.front().library;
}

report::Site SiteTable::site(Group group, format::Holding holding) const {
  const Identity& identity = identities_[group];
  return {holding.bytes, group == kUnknown ? std::nullopt : std::optional(holding.count),
          library(group), identity.scope, identity.stack};
}

report::Sites SiteTable::sites(const Holdings& holdings, size_t most) const {
  std::vector<std::pair<Group, format::Holding>> order(holdings.begin(), holdings.end());
  std::erase_if(order, [](const auto& entry) { return entry.second.empty(); });
  std::ranges::sort(order, [&](const auto& first, const auto& second) {
    if (first.second.bytes != second.second.bytes) return first.second.bytes > second.second.bytes;
    const Identity& one = identities_[first.first];
    const Identity& other = identities_[second.first];
    return std::tie(one.stack.frames(), one.scope, first.first) <
           std::tie(other.stack.frames(), other.scope, second.first);
  });
  report::Sites sites;
  format::Holding rest;
  for (const auto& [group, holding] : order) {
    if (sites.size() < most) {
      sites.push_back(site(group, holding));
    } else {
      rest += holding;
    }
  }
  if (!rest.empty()) sites.push_back(site(kUnknown, rest));
  std::ranges::stable_sort(sites, std::greater(), &report::Site::bytes);
  return sites;
}

}  // namespace gpumem::replay

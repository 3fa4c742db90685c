#include "analyzer/compare/changes.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "analyzer/base/io.h"
#include "analyzer/base/strings.h"
#include "analyzer/render/site_text.h"

namespace gpumem::compare {
namespace {

using Group = std::vector<const Holder*>;

// One site in two runs; or several that nothing tells apart.
struct Match {
  Group before;
  Group after;
};

std::string functions(const Holder& holder, size_t most) {
  std::string names;
  const report::Stack frames = frames_of(holder.place);
  for (size_t index = 0; index < std::min(frames.size(), most); ++index)
    names += frames[index].function + "\n";
  return names;
}

uint64_t bytes_of(const Group& group) {
  uint64_t bytes = 0;
  for (const Holder* holder : group) bytes += holder->bytes;
  return bytes;
}

// Sites of one name, in the order of their lines.
void pair_up(const Match& named, std::vector<Match>& matches) {
  std::map<uint64_t, Match> by_size;
  for (const Holder* holder : named.before) by_size[holder->bytes].before.push_back(holder);
  for (const Holder* holder : named.after) by_size[holder->bytes].after.push_back(holder);
  Match rest = named;
  const auto is_even = [](const auto& entry) {
    return entry.second.before.size() == entry.second.after.size();
  };
  // If a line came, went or changed places, the order says little, and equal sizes say more.
  if (named.before.size() != named.after.size() || std::ranges::all_of(by_size, is_even)) {
    const auto is_unchanged = [&](const Holder* holder) {
      return is_even(*by_size.find(holder->bytes));
    };
    std::erase_if(rest.before, is_unchanged);
    std::erase_if(rest.after, is_unchanged);
  }
  if (rest.before.size() != rest.after.size() && !rest.before.empty() && !rest.after.empty())
    return matches.push_back(rest);
  for (size_t index = 0; index < std::max(rest.before.size(), rest.after.size()); ++index) {
    Match& match = matches.emplace_back();
    if (!rest.before.empty()) match.before = {rest.before[index]};
    if (!rest.after.empty()) match.after = {rest.after[index]};
  }
}

template <class Key>
std::map<std::string, Match> grouped_by(const Match& all, Key key) {
  std::map<std::string, Match> groups;
  for (const Holder* holder : all.before) groups[key(*holder)].before.push_back(holder);
  for (const Holder* holder : all.after) groups[key(*holder)].after.push_back(holder);
  return groups;
}

// Each round matches what is left by less of its name.
std::vector<Match> match(const Match& all) {
  std::vector<Match> matches;
  Match left = all;
  const auto round = [&](auto key, auto is_sure) {
    for (const auto& [name, group] : grouped_by(std::exchange(left, {}), key)) {
      if (!group.before.empty() && !group.after.empty() && is_sure(name, group)) {
        pair_up(group, matches);
      } else {
        left.before.insert(left.before.end(), group.before.begin(), group.before.end());
        left.after.insert(left.after.end(), group.after.begin(), group.after.end());
      }
    }
  };
  const auto always = [](const std::string&, const Match&) { return true; };
  round([](const Holder& holder) { return holder.place + "\n" + holder.scope.value_or(""); },
        always);
  round([](const Holder& holder) { return holder.place; }, always);
  round([](const Holder& holder) { return functions(holder, SIZE_MAX); }, always);
  for (const size_t frames : {2, 1}) {
    if (left.before.empty() || left.after.empty()) break;
    const auto key = [&](const Holder& holder) { return functions(holder, frames); };
    // A wrapper that other sites go through too says nothing of which one this is.
    const std::map<std::string, Match> everywhere = grouped_by(all, key);
    round(key, [&](const std::string& name, const Match& group) {
      const Match& whole = everywhere.at(name);
      const auto is_one_place = [](const Group& side) {
        return side.front()->place == side.back()->place;
      };
      return whole.before.size() == group.before.size() &&
             whole.after.size() == group.after.size() && is_one_place(group.before) &&
             is_one_place(group.after);
    });
  }
  for (const Holder* holder : left.before) matches.push_back({{holder}, {}});
  for (const Holder* holder : left.after) matches.push_back({{}, {holder}});
  return matches;
}

// Names the sites of one run.
class Labels {
 public:
  explicit Labels(const Holders& holders) : holders_(holders) {}

  std::string of(const Holder& holder) {
    if (users_.empty()) find_users();
    const report::Stack stack = frames(holder);
    const std::vector<std::string> own = candidates(stack);
    // A header's or a library's function is seldom what the reader changed.
    size_t last =
        std::ranges::find_if(stack, report::remembered<is_in_source_file>) - stack.begin();
    if (last >= own.size()) last = 0;
    while (last + 1 < own.size() && users_.at(own[last]).are_several) ++last;
    const auto via = report::framework_function(holder.stack);
    return via ? fmt::format("{} (via {})", own[last], *via) : own[last];
  }

 private:
  // The longest labels of the sites that one label would do for.
  struct Users {
    std::string first;
    bool are_several = false;
  };

  void find_users() {
    for (const Holder& holder : holders_) {
      const std::vector<std::string> own = candidates(frames(holder));
      for (const std::string& label : own) {
        Users& users = users_.try_emplace(label, own.back()).first->second;
        users.are_several |= users.first != own.back();
      }
    }
  }

  static bool is_in_source_file(const report::Frame& frame) {
    const std::string ending = Path(frame.file.value_or("")).extension().string();
    return frame.file && !ending.starts_with(".h") && ending != ".cuh";
  }
  static report::Stack frames(const Holder& holder) {
    return holder.stack.empty() ? frames_of(holder.place) : report::telling_frames(holder.stack);
  }
  // With one frame, with two, and so on.
  static std::vector<std::string> candidates(const report::Stack& stack) {
    constexpr size_t kLongest = 6;
    std::vector<std::string> labels{render::headline(stack)};
    for (size_t index = 1; index < std::min(stack.size(), kLongest); ++index)
      labels.push_back(labels.back() + " < " + remembered<render::frame_text>(stack[index]));
    return labels;
  }

  const Holders& holders_;
  std::unordered_map<std::string, Users> users_;
};

}  // namespace

std::string Change::sentence() const {
  return fmt::format("{} went {}{}", site, from_to(before, after),
                     scope ? ", in the scope " + *scope : "");
}

std::optional<Changes> changes(const Holders& before, const Holders& after) {
  Match all;
  for (const auto& [holders, group] :
       {std::pair(&before, &all.before), std::pair(&after, &all.after)}) {
    for (const Holder& holder : *holders) {
      if (holder.place == kUnknownPlace) return std::nullopt;
      group->push_back(&holder);
    }
  }
  Labels earlier(before);
  Labels later(after);
  Changes found;
  for (const Match& one : match(all)) {
    if (bytes_of(one.before) == bytes_of(one.after)) continue;
    const Group& named = one.after.empty() ? one.before : one.after;
    const Holder& first = **std::ranges::max_element(named, {}, &Holder::bytes);
    std::string label = (one.after.empty() ? earlier : later).of(first);
    if (named.size() > 1)
      label += " (with " + counted(named.size() - 1, "site", "sites") + " like it)";
    found.push_back({label, first.scope, bytes_of(one.before), bytes_of(one.after), first.stack});
  }
  std::ranges::stable_sort(found, std::greater(), &Change::rise);
  return found;
}

Changes largest(Changes all, size_t most) {
  std::ranges::stable_sort(all, std::greater(), [](const Change& change) {
    return std::max(change.before, change.after) - std::min(change.before, change.after);
  });
  all.resize(std::min(all.size(), most));
  std::ranges::stable_sort(all, std::greater(), &Change::rise);
  return all;
}

}  // namespace gpumem::compare

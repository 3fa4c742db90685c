#include "analyzer/report/site_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/base/io.h"
#include "analyzer/base/strings.h"
#include "analyzer/report/table.h"

namespace gpumem::report {
namespace {

constexpr size_t kLongestName = 60;
constexpr size_t kCallersShown = 2;

bool is_plumbing(const Frame& frame) {
  const std::string library = frame.library.value_or("");
  if (library.starts_with("libc.so") || library.starts_with("libstdc++.so") ||
      library.starts_with("ld-linux"))
    return true;
  const std::string name = short_name(frame.function);
  for (const char* start :
       {"std::", "__gnu_cxx::", "thrust::", "cub::", "cuda::", "__device_stub_"}) {
    if (name.starts_with(start)) return true;
  }
  const std::string file = frame.file.value_or("");
  for (const char* folder :
       {"/include/c++/", "/include/cccl/", "/include/thrust/", "/include/cub/"}) {
    if (file.find(folder) != std::string::npos) return true;
  }
  return name == "_start";
}

std::string site_line(const Site& site, const std::string& caller) {
  if (!site.count) return "(other or unknown sites)";
  return headline(site.stack) + caller +
         (site.scope ? ", scope " + shortened(*site.scope, kLongestName) : "");
}

// The frames to show of each: enough to tell it from the sites before it.
size_t frames_needed(const std::vector<std::vector<std::string>>& stacks, size_t index) {
  size_t needed = 1 + kCallersShown;
  for (const std::vector<std::string>& other : stacks) {
    if (other == stacks[index]) continue;
    needed = std::max<size_t>(
        needed, std::ranges::mismatch(stacks[index], other).in1 - stacks[index].begin() + 1);
  }
  return std::min(needed, stacks[index].size());
}

}  // namespace

std::string short_name(std::string_view function) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  constexpr std::string_view kOperator = "operator";
  std::string name;
  int depth = 0;
  bool past_parameters = false;
  for (std::string_view rest = function; !rest.empty();) {
    size_t length = 1;
    if (rest.starts_with(kAnonymous)) {
      length = kAnonymous.size();
    } else if (depth == 0 && rest.starts_with(kOperator) && (name.empty() || name.back() == ':')) {
      // Its symbol, or the type that it converts to, is part of its name.
      length = std::min(rest.find('(', kOperator.size() + 1), rest.size());
      name += rest.substr(0, length);
    } else if (rest[0] == '<' || rest[0] == '(' || rest[0] == '[') {
      past_parameters |= depth++ == 0 && rest[0] == '(';
    } else if (rest[0] == '>' || rest[0] == ')' || rest[0] == ']') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && rest[0] == ' ') {
      // A return type comes before the name, and qualifiers after the parameters.
      if (!past_parameters) name.clear();
      if (past_parameters) length = std::min(rest.find(':'), rest.size());
    } else if (depth == 0) {
      name += rest[0];
    }
    rest.remove_prefix(length);
  }
  return name.empty() ? std::string(function) : name;
}

Stack telling_frames(const Stack& stack) {
  Stack frames;
  for (const Frame& frame : stack) {
    if (is_plumbing(frame)) continue;
    // In a stripped library, the name to show is that of the function by which it was entered.
    if (!frames.empty() && frames.back().is_nameless() && frames.back().library == frame.library) {
      if (!frame.is_nameless()) frames.back() = frame;
      continue;
    }
    frames.push_back(frame);
    if (frame.function == "main") break;
  }
  return frames.empty() ? stack : frames;
}

std::string frame_text(const Frame& frame) {
  std::string text =
      frame.is_nameless() ? frame.function : shortened(short_name(frame.function), kLongestName);
  if (frame.file) {
    text += " at " + Path(*frame.file).filename().string();
    if (frame.line) text += fmt::format(":{}", *frame.line);
  } else if (frame.library && !frame.is_nameless()) {
    text += " in " + *frame.library;
  }
  return text;
}

std::string headline(const Stack& stack) {
  return stack.empty() ? "(no stack)" : frame_text(telling_frames(stack).front());
}

std::string one_line(const Site& site) {
  const Stack frames = telling_frames(site.stack);
  return site_line(site, frames.size() > 1 ? " < " + frame_text(frames[1]) : "");
}

std::string sites_text(const Sites& sites, uint64_t whole, size_t most) {
  // One more site takes no more room than saying that there is one.
  const size_t shown = sites.size() <= most + 1 ? sites.size() : most;
  std::vector<std::vector<std::string>> stacks(shown);
  for (size_t index = 0; index < shown; ++index) {
    std::ranges::transform(telling_frames(sites[index].stack), std::back_inserter(stacks[index]),
                           frame_text);
  }
  Table table("rrrl");
  const auto add = [&](uint64_t bytes, std::optional<uint64_t> count, const std::string& text) {
    table.add({human_size(bytes), whole > 0 ? percent(bytes, whole) : "",
               count ? counted(*count, "block ", "blocks") : "", text});
  };
  for (size_t index = 0; index < shown; ++index) {
    add(sites[index].bytes, sites[index].count, site_line(sites[index], ""));
    const size_t needed = frames_needed(stacks, index);
    for (size_t frame = 1; frame < needed; ++frame) {
      if (frame >= kCallersShown && frame + 1 < needed) {
        if (frame == kCallersShown) table.add({"", "", "", "  ..."});
      } else {
        table.add({"", "", "", "  from " + stacks[index][frame]});
      }
    }
  }
  if (shown < sites.size()) {
    add(bytes_of({sites.begin() + static_cast<ptrdiff_t>(shown), sites.end()}), std::nullopt,
        fmt::format("at {} more sites, in the JSON report", grouped(sites.size() - shown)));
  }
  return table.text(4);
}

std::string device_label(const std::string& device, const std::optional<std::string>& host) {
  return host ? fmt::format("{} on {}", device, *host) : device;
}

}  // namespace gpumem::report

#include "analyzer/render/site_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/base/io.h"
#include "analyzer/base/strings.h"
#include "analyzer/render/table.h"

namespace gpumem::render {
namespace {

constexpr size_t kLongestName = 60;
constexpr size_t kCallersShown = 2;

std::string via_text(const report::Stack& stack) {
  const std::optional<std::string> function = framework_function(stack);
  return function ? ", via " + shortened(*function, kLongestName) : "";
}

std::string site_line(const report::Site& site, const std::string& caller) {
  if (!site.count) return "(other or unknown sites)";
  return headline(site.stack) + caller + via_text(site.stack) +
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

std::string caller_text(const report::Stack& stack) {
  const report::Stack frames = telling_frames(stack);
  return frames.size() > 1 ? " < " + frame_text(frames[1]) : "";
}

}  // namespace

std::string frame_text(const report::Frame& frame) {
  std::string text =
      frame.is_nameless() ? frame.function : shortened(function_name(frame), kLongestName);
  if (frame.file) {
    text += " at " + Path(*frame.file).filename().string();
    if (frame.line) text += fmt::format(":{}", *frame.line);
  } else if (frame.library && !frame.is_nameless()) {
    text += " in " + *frame.library;
  }
  return text;
}

std::string headline(const report::Stack& stack) {
  return stack.empty() ? "(no stack)" : remembered<frame_text>(telling_frames(stack).front());
}

std::string headline_and_caller(const report::Stack& stack) {
  return headline(stack) + caller_text(stack);
}

std::string one_line(const report::Site& site) { return site_line(site, caller_text(site.stack)); }

std::string sites_text(const report::Sites& all, uint64_t whole, size_t most) {
  const report::Sites sites = folded(all);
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
    add(report::bytes_of({sites.begin() + static_cast<ptrdiff_t>(shown), sites.end()}),
        std::nullopt,
        fmt::format("at {} more sites, in the JSON report", grouped(sites.size() - shown)));
  }
  return table.text(4);
}

std::string device_label(const std::string& device, const std::optional<std::string>& host) {
  return host ? fmt::format("{} on {}", device, *host) : device;
}

}  // namespace gpumem::render

#include "analyzer/render/failure_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/base/strings.h"
#include "analyzer/render/pool_text.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/table.h"

namespace gpumem::render {
namespace {

constexpr size_t kFramesShown = 6;
constexpr size_t kHoldersShown = 5;
constexpr size_t kHoldersInSummary = 3;
constexpr size_t kOthersShown = 5;

std::string place_of(const report::OutOfMemory& failure) {
  if (failure.device == "managed") return "managed memory";
  return failure.device == "CPU:0" ? "pinned host memory"
                                   : device_label(failure.device, failure.host);
}

std::string asker_of(const report::Report& report, const report::OutOfMemory& failure) {
  if (failure.rank) return fmt::format("rank {}", *failure.rank);
  const bool has_several = report.processes.size() > 1 && !report.is_of_snapshots();
  return has_several ? fmt::format("process {}", failure.pid) : "the program";
}

const report::Device* card_of(const report::Report& report, const report::OutOfMemory& failure) {
  const auto found = std::ranges::find_if(report.devices, [&](const report::Device& device) {
    return device.device == failure.device && device.host == failure.host;
  });
  return found != report.devices.end() && found->capacity ? &*found : nullptr;
}

std::string others_text(const report::Report& report, const report::OutOfMemory& shown) {
  if (!report.detail || report.detail->out_of_memory.size() < 2) return "";
  Table table("rllll");
  size_t rows = 0;
  for (const report::OutOfMemory& failure : report.detail->out_of_memory) {
    if (&failure == &shown || ++rows > kOthersShown) continue;
    table.add({human_size(failure.requested), place_of(failure),
               report.processes.size() > 1 ? asker_of(report, failure) : "",
               failure.recovered ? "recovered" : "not recovered", headline(failure.stack)});
  }
  return "  Also refused\n" + table.text(4) +
         (rows > kOthersShown
              ? fmt::format("    and {} more, in the JSON report\n", rows - kOthersShown)
              : "");
}

}  // namespace

const report::OutOfMemory* main_failure(const report::Report& report) {
  if (!report.detail || report.detail->out_of_memory.empty()) return nullptr;
  const report::OutOfMemory* chosen = nullptr;
  for (const report::OutOfMemory& failure : report.detail->out_of_memory) {
    const bool same =
        chosen == nullptr || (chosen->pid == failure.pid && chosen->host == failure.host);
    if (!failure.recovered && same) chosen = &failure;
  }
  // There a pool is refused only so that it gives back its cache.
  const bool is_past_oom = report.simulated && report.simulated->past_oom;
  return chosen != nullptr || is_past_oom ? chosen : report.detail->out_of_memory.data();
}

std::string request_text(const report::Report& report, const report::OutOfMemory& failure) {
  return fmt::format(
      "{} {} asked for {} {} {} and {}",
      failure.recovered ? "Out of memory, recovered:" : "OUT OF MEMORY:", asker_of(report, failure),
      human_size(failure.requested), failure.device.starts_with("GPU") ? "on" : "of",
      place_of(failure),
      failure.recovered ? "was refused, but a later request succeeded" : "did not recover");
}

std::string held_text(const report::Report& report, const report::OutOfMemory& failure) {
  const report::Device* card = card_of(report, failure);
  return human_size(bytes_of(failure.holders)) +
         (card != nullptr ? " of the card's " + human_size(card->capacity.value_or(0)) : "");
}

std::string cause_text(const report::Report& report, const report::OutOfMemory& failure) {
  if (failure.pool) return verdict_sentence(*failure.pool);
  const report::Device* card = card_of(report, failure);
  if (card == nullptr) return "";
  const uint64_t capacity = card->capacity.value_or(0);
  const uint64_t room = capacity - std::min(capacity, bytes_of(failure.holders));
  if (failure.requested > capacity) return "The request alone is larger than the card.";
  if (failure.requested > room)
    return fmt::format("That is {} more than was left.", human_size(failure.requested - room));
  return fmt::format(
      "By these figures {} was left, so some of that went to what gpumem does not count: contexts, "
      "loaded code, pools' reserves or other programs.",
      human_size(room));
}

std::string failure_section(const report::Report& report) {
  const report::OutOfMemory* failure = main_failure(report);
  if (failure == nullptr) return "";
  std::string out =
      "\n" + paragraph("", request_text(report, *failure) + ". " + cause_text(report, *failure));
  const report::Stack frames = telling_frames(failure->stack);
  for (size_t index = 0; index < std::min(frames.size(), kFramesShown); ++index) {
    out +=
        printable((index == 0 ? "  Asked by " : "      from ") + frame_text(frames[index])) + "\n";
  }
  if (failure->scope) out += "  In scope " + printable(shortened(*failure->scope, 200)) + "\n";
  out += fmt::format("  Held at that moment: {}\n", held_text(report, *failure));
  if (!failure->pool || failure->pool->verdict == "outside_pool")
    out += sites_text(failure->holders, bytes_of(failure->holders), kHoldersShown);
  if (const auto& blocks = failure->in_use_holders) {
    out += fmt::format("  In use within the pool: {}\n", human_size(bytes_of(*blocks)));
    out += sites_text(*blocks, bytes_of(*blocks), kHoldersShown);
  }
  if (failure->pool && failure->pool->verdict == "fragmented")
    out += "  Segments that live blocks keep from going back\n" + pinned_table(*failure->pool);
  return out + others_text(report, *failure);
}

std::vector<std::string> failure_lines(const report::Report& report) {
  const report::OutOfMemory* failure = main_failure(report);
  if (failure == nullptr) return {};
  std::vector<std::string> lines{request_text(report, *failure)};
  if (!failure->stack.empty())
    lines.push_back("  asked by " + one_line({0, 1, {}, failure->scope, failure->stack}));
  if (failure->recovered) return lines;
  if (failure->pool) lines.push_back("  " + verdict_sentence(*failure->pool));
  lines.push_back("  held at that moment: " + held_text(report, *failure));
  const bool by_block = failure->pool && failure->pool->verdict != "outside_pool";
  const report::Sites holders =
      folded(by_block ? failure->in_use_holders.value_or(report::Sites()) : failure->holders);
  for (const report::Site& site :
       std::span(holders).first(std::min(holders.size(), kHoldersInSummary))) {
    lines.push_back(fmt::format("  {:>10}  {}", human_size(site.bytes), one_line(site)));
  }
  return lines;
}

}  // namespace gpumem::render

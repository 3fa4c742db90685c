#include "analyzer/render/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "analyzer/base/io.h"
#include "analyzer/base/strings.h"
#include "analyzer/render/answer.h"
#include "analyzer/render/failure_text.h"
#include "analyzer/render/holder_text.h"
#include "analyzer/render/kernel_names.h"
#include "analyzer/render/layer_text.h"
#include "analyzer/render/rank_text.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/untracked_text.h"
#include "analyzer/render/world_text.h"

namespace gpumem::render {
namespace {

constexpr size_t kKernelsShown = 10;
constexpr size_t kFindingFramesShown = 4;

std::string exact(uint64_t bytes) {
  return bytes < 1024 ? "" : fmt::format("{} bytes", grouped(bytes));
}

// A job of many ranks may have a reason for each.
std::vector<std::string> reasons_shown(const report::Report& report) {
  return has_many_ranks(report) ? first_few(report.reasons) : report.reasons;
}

std::string heading(const report::Report& report) {
  std::string out;
  if (!report.command.empty()) out += printable(outcome_sentence(report)) + "\n";
  if (report.simulated) out += paragraph("SIMULATED: ", simulated_sentence(*report.simulated));
  for (const std::string& reason : reasons_shown(report)) out += paragraph("UNRELIABLE: ", reason);
  for (const std::string& line : ending_lines(report)) out += paragraph("", line);
  return out;
}

std::string device_section(const report::Device& device) {
  Table table("lrrl");
  table.add({"peak", peak_text(device), exact(device.peak), share_of_card(device)});
  table.add({"at the end", human_size(device.current), exact(device.current)});
  return fmt::format(
      "\n{}  {}\n{}  {}\n", printable(device_label(device.device, device.host)),
      printable(device.name.value_or(device.snapshot ? "PyTorch's pool" : "(unnamed)")),
      table.text(), calls(device));
}

std::string other_memory_section(const report::Report& report) {
  if (other_memory(report).empty()) return "";
  Table table("lrr");
  table.add({"", "peak", "at the end"});
  for (const auto& [name, level] : other_memory(report)) {
    table.add({name, peak_text(*level), human_size(level->current)});
  }
  return "\nOther memory, outside the devices' figures\n" + table.text();
}

std::string own_peak(const report::Process& process, const report::Device& card) {
  const auto own = std::ranges::find(process.devices, card.device, &report::Device::device);
  if (own == process.devices.end()) return "-";
  return own->allocations + own->launches.value_or(0) == 0 ? "idle" : human_size(own->peak);
}

std::string process_table(const report::Report& report, const std::optional<std::string>& host) {
  std::vector<const report::Device*> cards;
  for (const report::Device& device : report.devices) {
    if (device.host == host) cards.push_back(&device);
  }
  Table table(std::string(2 + cards.size(), 'r') + "l");
  const auto add = [&](std::vector<std::string> cells, auto cell, const std::string& last) {
    for (const report::Device* card : cards) cells.push_back(cell(*card));
    cells.push_back(last);
    table.add(std::move(cells));
  };
  const bool ranked = std::ranges::any_of(
      report.processes, [](const report::Process& process) { return process.rank.has_value(); });
  add(
      {ranked ? "rank" : "", "pid"}, [](const report::Device& card) { return card.device; },
      "command");
  for (const report::Process& process : report.processes) {
    if (host && process.host != host) continue;
    add(
        {process.rank ? std::to_string(*process.rank) : "", std::to_string(process.pid)},
        [&](const report::Device& card) { return own_peak(process, card); },
        shortened(command_line(process.command), 40));
  }
  add({"", "all"}, peak_text, "at one moment, so not the sum");
  return printable(host ? "Each process's peak on " + *host : "Each process's peak") + "\n" +
         table.text();
}

std::string process_section(const report::Report& report) {
  if (report.processes.size() < 2 || report.is_of_snapshots()) return "";
  std::string out;
  for (size_t index = 0; index < report.devices.size(); ++index) {
    const std::optional<std::string>& host = report.devices[index].host;
    if (index == 0 || host != report.devices[index - 1].host)
      out += "\n" + process_table(report, host);
  }
  return out;
}

std::string titled(const char* title, const Table& table) {
  return table.has_body() ? fmt::format("\n{}\n{}", title, table.text()) : "";
}

std::string finding_section(const report::Report& report) {
  std::string out = report.findings.empty() ? "" : "\nFindings\n";
  for (const report::Finding& finding : report.findings) {
    out += paragraph("  - ", finding.message);
    const report::Stack frames = telling_frames(finding.stack.value_or(report::Stack()));
    // The message names the first.
    for (size_t index = 1; index < std::min(frames.size(), kFindingFramesShown); ++index) {
      out += "      from " + printable(frame_text(frames[index])) + "\n";
    }
  }
  return out;
}

std::string caveat_section(const report::Report& report) {
  std::string out;
  if (report.simulated && !report.simulated->caveats.empty()) {
    out += "\nWhat may differ on hardware\n";
    for (const std::string& caveat : report.simulated->caveats) out += paragraph("  - ", caveat);
  }
  return out;
}

}  // namespace

std::string process_label(const report::Report& report, const report::Process& process) {
  const std::string name = process.rank              ? fmt::format("rank {}", *process.rank)
                           : process.command.empty() ? "process"
                                                     : Path(process.command[0]).filename().string();
  const bool one_host = report.processes.front().host == report.processes.back().host;
  return fmt::format("{} (pid {}{})", name, process.pid, one_host ? "" : " on " + process.host);
}

std::string peak_text(const report::Level& level) {
  if (!level.peak_bounds || level.peak_bounds->empty()) return human_size(level.peak);
  return fmt::format("{} to {}", human_size(level.peak_bounds->front()), human_size(level.peak));
}

std::string share_of_card(const report::Device& device) {
  const uint64_t capacity = device.capacity.value_or(0);
  if (capacity == 0) return "";
  const double percent = 100 * static_cast<double>(device.peak) / static_cast<double>(capacity);
  const bool tiny = device.peak > 0 && percent < 0.1;
  const bool limited = device.detail && device.detail->unlimited_capacity;
  return fmt::format("{}% of {}{}", tiny ? "under 0.1" : fmt::format("{:.1f}", percent),
                     human_size(capacity), limited ? ", the limit" : "");
}

std::string calls(const report::Device& device) {
  std::string text = counted(device.allocations, "allocation", "allocations") + ", " +
                     counted(device.frees, "free", "frees");
  if (device.launches) text += ", " + counted(*device.launches, "launch", "launches");
  if (device.failed_allocations > 0) {
    text += ", " + counted(device.failed_allocations, "allocation", "allocations") + " FAILED";
  }
  return text;
}

std::vector<std::pair<const char*, const report::Level*>> other_memory(
    const report::Report& report) {
  std::vector<std::pair<const char*, const report::Level*>> used = {
      {"managed", &report.managed}, {"pinned", &report.pinned}, {"imported", &report.imported}};
  std::erase_if(used, [](const auto& entry) { return entry.second->peak == 0; });
  return used;
}

std::string outcome_sentence(const report::Report& report) {
  return shortened(command_line(report.command), 200) + " " + outcome(report) + ".";
}

std::string simulated_sentence(const report::Simulated& simulated) {
  return fmt::format("this ran on a simulated {}, not on a GPU.", simulated.gpu);
}

Table kernel_table(const report::Report& report) {
  Table table("rll");
  table.add({"launches", "device", "kernel"});
  const size_t shown = std::min(report.kernels.size(), kKernelsShown);
  std::vector<std::string> names;
  for (const report::Kernel& kernel : std::span(report.kernels).first(shown))
    names.push_back(kernel.name);
  names = short_kernel_names(names);
  for (size_t index = 0; index < shown; ++index) {
    const report::Kernel& kernel = report.kernels[index];
    table.add({grouped(kernel.launches), device_label(kernel.device, kernel.host),
               shortened(names[index], 100)});
  }
  const size_t rest = report.kernels.size() - shown;
  if (rest > 0) table.end_with(fmt::format("and {} more, in the JSON report", grouped(rest)));
  return table;
}

std::string to_text(const report::Report& report) {
  if (has_many_ranks(report)) return heading(report) + ranks_text(report);
  std::string out = heading(report) + answer_section(report) + failure_section(report) +
                    finding_section(report) + process_section(report);
  for (const report::Device& device : report.devices)
    out += device_section(device) + holder_sections(report, device);
  return out + other_memory_section(report) + other_holder_sections(report) +
         titled("Layers, each at its most", layer_table(report)) +
         titled("Scopes", scope_table(report)) +
         untracked_section(report.nvidia_smi.value_or(std::vector<report::Untracked>())) +
         titled("Kernels", kernel_table(report)) + caveat_section(report);
}

std::vector<std::string> summary_lines(const report::Report& report) {
  std::vector<std::string> lines = failure_lines(report);
  for (const std::string& reason : reasons_shown(report)) lines.push_back("UNRELIABLE: " + reason);
  std::ranges::move(ending_lines(report), std::back_inserter(lines));
  if (has_many_ranks(report)) {
    std::ranges::move(rank_lines(report), std::back_inserter(lines));
    std::ranges::move(answer_lines(report), std::back_inserter(lines));
    return lines;
  }
  const char* mark = report.simulated ? " (simulated)" : "";
  for (const report::Device& device : report.devices) {
    const std::string share = share_of_card(device);
    lines.push_back(fmt::format("{}{} peak {}{}, {} at the end; {}",
                                device_label(device.device, device.host), mark, peak_text(device),
                                share.empty() ? "" : " (" + share + ")", human_size(device.current),
                                calls(device)));
    std::ranges::move(holder_lines(report, device), std::back_inserter(lines));
  }
  for (const auto& [name, level] : other_memory(report)) {
    lines.push_back(fmt::format("{} memory{} peak {}, {} at the end", name, mark, peak_text(*level),
                                human_size(level->current)));
    std::ranges::move(holder_lines(report, name), std::back_inserter(lines));
  }
  for (const report::Finding& finding : report.findings) lines.push_back(finding.message);
  if (report.simulated && report.simulated->world) {
    if (const auto caveat = world_caveat(*report.simulated->world)) lines.push_back(*caveat);
  }
  // Whoever gave a rule has to learn at once what came of it.
  if (report.simulated) {
    std::ranges::copy_if(
        report.simulated->caveats, std::back_inserter(lines),
        [](const std::string& caveat) { return caveat.find("--read-back ") != caveat.npos; });
  }
  // Last, where the eye falls in a terminal.
  std::ranges::move(answer_lines(report), std::back_inserter(lines));
  return lines;
}

}  // namespace gpumem::render

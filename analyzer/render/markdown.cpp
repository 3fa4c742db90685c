#include "analyzer/render/markdown.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/base/strings.h"
#include "analyzer/render/answer.h"
#include "analyzer/render/failure_text.h"
#include "analyzer/render/holder_text.h"
#include "analyzer/render/layer_text.h"
#include "analyzer/render/markup.h"
#include "analyzer/render/pool_text.h"
#include "analyzer/render/rank_text.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/table.h"
#include "analyzer/render/text.h"

namespace gpumem::render {
namespace {

constexpr size_t kSiteRows = 10;

std::string section(const char* marks, const std::string& title, const std::string& body) {
  return body.empty() ? "" : fmt::format("\n{} {}\n{}", marks, markdown_text(title), body);
}

std::string site_section(const std::string& title, const report::Sites& all) {
  const report::Sites sites = folded(all);
  Table table("rrrl");
  table.add({"size", "share", "blocks", "site"});
  const uint64_t whole = std::max<uint64_t>(bytes_of(sites), 1);
  uint64_t rest = 0;
  for (size_t index = 0; index < sites.size(); ++index) {
    const report::Site& site = sites[index];
    if (index >= kSiteRows) {
      rest += site.bytes;
    } else {
      table.add({human_size(site.bytes), percent(site.bytes, whole),
                 site.count ? grouped(*site.count) : "", one_line(site)});
    }
  }
  if (sites.size() > kSiteRows) {
    table.add({human_size(rest), percent(rest, whole), "",
               counted(sites.size() - kSiteRows, "more site", "more sites")});
  }
  return section("####", title, table.markdown());
}

std::string holder_sections(const report::Holders& holders) {
  std::string out = site_section("Held at the peak", holders.at_peak);
  if (holders.leaks) out += site_section("Leaked", *holders.leaks);
  if (holders.growing) out += site_section("Added by each step", *holders.growing);
  return out;
}

std::string device_figures(const report::Report& report, const report::Device& device) {
  if (!device.detail) return "";
  const report::DeviceDetail& detail = *device.detail;
  std::string body =
      detail.kv_cache ? "\n" + markdown_text(kv_cache_words(device) + ".") + "\n" : "";
  body += holder_sections(detail);
  if (detail.in_use)
    body += site_section("In use within " + pool_name(detail.in_use->source) + ", at its peak",
                         detail.in_use->at_peak);
  body += section("####", "By type", type_table(report, device).markdown());
  if (detail.at_end) body += site_section("Held at the end", *detail.at_end);
  body += section("####", "By library", library_table(detail).markdown());
  return section("###", device_label(device.device, device.host), body);
}

// The names in an item are between backquotes already.
std::string with_code_spans(const std::string& sentence) {
  std::string out;
  for (const std::string& word : split(sentence, ' ')) {
    const size_t end = word.find_last_not_of(",.");
    const bool is_name = end != word.npos && end > 1 && word[0] == '`' && word.find('`', 1) == end;
    out += (out.empty() ? "" : " ") + (is_name ? printable(word) : markdown_text(word));
  }
  return out;
}

std::string answer_part(const report::Report& report) {
  const Answer answer = answer_of(report);
  if (answer.device == nullptr) return "";
  std::string out =
      "\n**" + markdown_text(answer.verdict) + "**\n" + (answer.items.empty() ? "" : "\n");
  for (size_t index = 0; index < answer.items.size(); ++index) {
    const uint64_t saves = answer.items[index].advice->saves;
    out += fmt::format("{}. **{}:** {}\n", index + 1,
                       saves > 0 ? "Saves " + human_size(saves) : "With those",
                       with_code_spans(answer.items[index].sentence));
  }
  for (const std::string& sentence : {answer.plan, answer.next_step}) {
    if (!sentence.empty()) out += "\n" + markdown_text(sentence) + "\n";
  }
  if (!answer.command.empty()) out += "\n    " + printable(answer.command) + "\n";
  if (!answer.holders.empty()) out += "\n" + markdown_text(answer.holders) + "\n";
  return out + tensor_table(*answer.device, kSiteRows / 2).markdown();
}

std::string overview(const report::Report& report) {
  Table table("llrlrrrrl");
  table.add({"device", "card", "peak", "of the card", "in use", "at the end", "leaked",
             "growth a step", "calls"});
  for (const report::Device& device : report.devices) {
    const report::DeviceDetail detail = device.detail.value_or(report::DeviceDetail());
    table.add({device_label(device.device, device.host), device.name.value_or(""),
               peak_text(device), share_of_card(device),
               detail.in_use ? peak_text(*detail.in_use) : "", human_size(device.current),
               detail.leaks ? human_size(bytes_of(*detail.leaks)) : "not known",
               detail.growth_per_step ? signed_size(*detail.growth_per_step) : "", calls(device)});
  }
  for (const auto& [name, level] : other_memory(report))
    table.add({name, "", peak_text(*level), "", "", human_size(level->current)});
  return table.markdown();
}

std::string process_table(const report::Report& report) {
  Table table("rlrlrl");
  table.add({"rank", "host", "pid", "device", "peak", "command"});
  for (const report::Process& process : report.processes) {
    const std::string rank = process.rank ? std::to_string(*process.rank) : "";
    for (const report::Device& device : process.devices) {
      table.add({rank, device.host.value_or(""), std::to_string(process.pid), device.device,
                 human_size(device.peak), shortened(command_line(process.command), 60)});
    }
  }
  return report.processes.size() > 1 ? table.markdown() : "";
}

}  // namespace

std::string to_markdown(const report::Report& report) {
  std::string out = "## GPU memory\n";
  if (!report.command.empty()) out += "\n" + markdown_text(outcome_sentence(report)) + "\n";
  if (report.simulated)
    out += "\n> **SIMULATED:** " + markdown_text(simulated_sentence(*report.simulated)) + "\n";
  for (const std::string& reason : report.reasons)
    out += "\n> **UNRELIABLE:** " + markdown_text(reason) + "\n";
  out += answer_part(report);
  out += section("###", "Out of memory", markdown_list(failure_lines(report)));
  if (has_many_ranks(report)) return out + ranks_markdown(report);
  out += overview(report);
  std::vector<std::string> findings;
  std::ranges::transform(report.findings, std::back_inserter(findings), &report::Finding::message);
  out += section("###", "Findings", markdown_list(findings));
  out += section("###", "Each process's peak", process_table(report));
  for (const report::Device& device : report.devices) out += device_figures(report, device);
  if (report.detail) {
    for (const report::OtherMemory& other : report.detail->other_memory)
      out += section("###", other.memory + " memory", holder_sections(other));
  }
  out += section("###", "Layers, each at its most", layer_table(report).markdown());
  out += section("###", "Scopes", scope_table(report).markdown());
  out += section("###", "Kernels", kernel_table(report).markdown());
  if (report.simulated)
    out += section("###", "What may differ on hardware", markdown_list(report.simulated->caveats));
  return out;
}

}  // namespace gpumem::render

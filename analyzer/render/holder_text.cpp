#include "analyzer/render/holder_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analyzer/base/strings.h"
#include "analyzer/render/layer_text.h"
#include "analyzer/render/pool_text.h"
#include "analyzer/render/site_text.h"

namespace gpumem::render {
namespace {

constexpr size_t kSitesShown = 5;
constexpr size_t kLesserSitesShown = 3;
constexpr size_t kScopesShown = 20;

std::string section(const std::string& title, const report::Sites& sites, bool with_shares,
                    size_t most = kSitesShown) {
  if (sites.empty()) return "";
  return "\n" + paragraph("  ", title) + sites_text(sites, with_shares ? bytes_of(sites) : 0, most);
}

std::string steps_text(const report::Report& report, const report::Holders& holders) {
  if (holders.growth_steps) return fmt::format(" ({})", *holders.growth_steps);
  if (!report.detail || !report.detail->steps) return "";
  return fmt::format(" ({} of the scope {})", counted(report.detail->steps->count, "call", "calls"),
                     shortened(report.detail->steps->scope, 60));
}

std::string fastest_growth_section(const report::Report& report, const report::Holders& detail,
                                   const std::string& subject) {
  const int64_t growth = detail.growth_per_step.value_or(0);
  if (!detail.growth_per_step || (growth <= 0 && detail.growth_doubt)) return "";
  const std::string title =
      growth > 0 ? fmt::format("{}GROWS by {} a step after warm-up{}", subject, human_size(growth),
                               steps_text(report, detail))
                 : fmt::format("Does not grow after warm-up{}", steps_text(report, detail));
  if (!detail.growing || detail.growing->empty()) return "\n" + paragraph("  ", title);
  return section(title + (growth > 0 ? "; an average step adds" : ", though an average step adds"),
                 *detail.growing, false);
}

std::string growth_section(const report::Report& report, const report::Holders& holders,
                           const std::string& subject = "") {
  std::string out = fastest_growth_section(report, holders, subject);
  const std::vector<report::LoopGrowth> slower =
      holders.also_growing.value_or(std::vector<report::LoopGrowth>());
  for (const report::LoopGrowth& loop : slower | std::views::take(kLesserSitesShown)) {
    out += section(fmt::format("{}ALSO GROWS by {} a step ({}); an average step adds", subject,
                               human_size(loop.growth_per_step), loop.growth_steps),
                   loop.growing, false, kLesserSitesShown);
  }
  if (holders.growth_doubt)
    out += "\n" + paragraph("  ", fmt::format("{}MAY GROW: {}.", subject, *holders.growth_doubt));
  return out;
}

std::string leak_title(const report::Sites& leaks) {
  return fmt::format("LEAKED: {} was never freed", human_size(bytes_of(leaks)));
}

void add_line(std::vector<std::string>& lines, const std::string& what, const report::Sites& all) {
  const report::Sites sites = folded(all);
  if (sites.empty() || sites[0].stack.empty()) return lines.push_back("  " + what);
  const std::string part = sites.size() == 1 ? "all" : human_size(sites[0].bytes);
  lines.push_back(fmt::format("  {}: {} from {}", what, part, one_line(sites[0])));
}

void add_trouble(std::vector<std::string>& lines, const report::Report& report,
                 const report::Holders& holders) {
  if (const int64_t growth = holders.growth_per_step.value_or(0); growth > 0) {
    add_line(lines,
             fmt::format("GROWS {} a step{}", human_size(growth), steps_text(report, holders)),
             holders.growing.value_or(report::Sites()));
  }
  if (const auto& leaks = holders.leaks; leaks && !leaks->empty())
    add_line(lines, "LEAKED " + human_size(bytes_of(*leaks)), *leaks);
}

// Those with the highest peaks and the most left behind, in the report's order.
std::vector<const report::Scope*> scopes_to_show(const std::vector<report::Scope>& scopes) {
  std::vector<const report::Scope*> shown;
  for (const report::Scope& scope : scopes) {
    if (scope.peak > 0) shown.push_back(&scope);
  }
  std::ranges::stable_sort(shown, std::greater(), [](const report::Scope* scope) {
    const report::ScopeLevel& level = scope->in_use ? *scope->in_use : *scope;
    return std::pair(level.net > 0, level.peak);
  });
  shown.resize(std::min(shown.size(), kScopesShown));
  std::ranges::sort(shown);
  return shown;
}

}  // namespace

Table library_table(const report::DeviceDetail& detail) {
  Table table("lrrrl");
  if (!detail.libraries || detail.libraries->size() < 2) return table;
  table.add({"", "at the peak", "own peak", detail.leaks ? "leaked" : "", "largest site"});
  for (const report::Library& library : *detail.libraries) {
    table.add({library.library.value_or("(unknown)"), human_size(library.at_peak),
               library.peak ? human_size(*library.peak) : "?",
               library.leaked ? human_size(*library.leaked) : "",
               library.largest ? headline(library.largest->stack) : ""});
  }
  return table;
}

std::string holder_sections(const report::Report& report, const report::Device& device) {
  if (!device.detail) return "";
  const report::DeviceDetail& detail = *device.detail;
  std::string out;
  if (const std::optional<bool> grows = detail.memory_growth; grows && device.allocations > 0) {
    out += paragraph(
        "  ",
        *grows
            ? "It takes memory as it needs it: " + detail.memory_growth_evidence.value_or("") + "."
            : "It TOOK MOST OF THE CARD UP FRONT, so the peak may be only the size of its pool.");
  }
  if (device.allocations > 0) out += growth_section(report, detail);
  if (const std::string cache = kv_cache_words(device); !cache.empty())
    out += paragraph("  ", cache + ".");
  if (const Table types = type_table(report, device); types.has_body())
    out += fmt::format("\n  By type, at the {}\n{}", detail.in_use ? "in-use peak" : "peak",
                       types.text(4));
  // Which tensor happened to make a framework's pool grow says little.
  const bool own_pool = !detail.in_use || detail.in_use->source.is_only(format::Pool::custom);
  if (own_pool) out += section("Held at the peak", detail.at_peak, true);
  const auto& pool = detail.in_use;
  const frameworks::Framework* coarse = pool ? pool->source.with_only_totals() : nullptr;
  if (pool && coarse != nullptr && pool->source.is_only(coarse->pool) &&
      std::ranges::none_of(pool->at_peak,
                           [](const auto& site) { return site.count.has_value(); })) {
    out += "\n" + paragraph("  ", fmt::format("In use within {0}'s pool: {1} at its peak, and {2} "
                                              "at the end. {0} does not say who held it.",
                                              coarse->title, human_size(pool->peak),
                                              human_size(pool->current)));
    if (pool->share) out += share_section(pool->source, *pool->share);
  } else if (pool) {
    out += section(fmt::format("In use within {}, at its peak of {}", pool_name(pool->source),
                               human_size(pool->peak)),
                   pool->at_peak, true, 2 * kSitesShown);
    if (pool->share) out += share_section(pool->source, *pool->share, !device.snapshot);
    out += section(
        fmt::format("{}: {}", own_pool ? "Never given back to the pool" : "In use at the end",
                    human_size(bytes_of(pool->at_exit))),
        pool->at_exit, false, kLesserSitesShown);
  }
  if (detail.leaks) out += section(leak_title(*detail.leaks), *detail.leaks, false);
  if (detail.leaks && !detail.leaks->empty() && device.failed_allocations > 0 &&
      report.exit.code.value_or(0) != 0)
    out +=
        "  The program failed after it ran out of memory, so it may still have been using these.\n";
  // After a failure these are the holders at that moment over again.
  const bool told = device.failed_allocations > 0 || device.current == device.peak;
  if (detail.at_end && !told)
    out += section("Held at the end", *detail.at_end, true, kLesserSitesShown);
  if (!detail.leaks && device.allocations > 0 && !device.snapshot)
    out += "\n  Leaks are not known, since the program did not run to its end.\n";
  const Table libraries = library_table(detail);
  return libraries.has_body() ? out + "\n  By library\n" + libraries.text(4) : out;
}

std::vector<std::string> holder_lines(const report::Report& report, const report::Device& device) {
  std::vector<std::string> lines;
  if (!device.detail) return lines;
  const report::DeviceDetail& detail = *device.detail;
  const bool framework = detail.in_use && !detail.in_use->source.is_only(format::Pool::custom);
  if (!framework && !detail.at_peak.empty() && !detail.at_peak[0].stack.empty())
    add_line(lines, "at the peak", detail.at_peak);
  if (const auto& pool = detail.in_use)
    add_line(lines, "in use within " + pool_name(pool->source) + ", peak " + human_size(pool->peak),
             pool->at_peak);
  if (detail.kv_cache) lines.push_back("  " + kv_cache_words(device));
  add_trouble(lines, report, detail);
  return lines;
}

std::vector<std::string> holder_lines(const report::Report& report, const std::string& memory) {
  std::vector<std::string> lines;
  if (!report.detail) return lines;
  for (const report::OtherMemory& other : report.detail->other_memory) {
    if (other.memory == memory) add_trouble(lines, report, other);
  }
  return lines;
}

std::string other_holder_sections(const report::Report& report) {
  std::string out;
  if (!report.detail) return out;
  uint64_t highest = 0;
  for (const report::Device& device : report.devices) highest = std::max(highest, device.peak);
  for (const report::OtherMemory& other : report.detail->other_memory) {
    if (other.growth_per_step > 0 || other.growth_doubt)
      out += growth_section(report, other, other.memory + " memory ");
    // Beside the devices' memory, a few staging buffers are not worth the room.
    if (bytes_of(other.at_peak) >= highest / 10) {
      out += section(fmt::format("Held at the peak of {} memory", other.memory), other.at_peak,
                     true, kLesserSitesShown);
    }
    if (other.leaks)
      out += section(leak_title(*other.leaks) + ", of " + other.memory + " memory", *other.leaks,
                     false, kLesserSitesShown);
  }
  return out;
}

Table scope_table(const report::Report& report) {
  Table table("lrrrrrl");
  if (!report.detail) return table;
  const std::vector<const report::Scope*> shown = scopes_to_show(report.detail->scopes);
  const bool pool = std::ranges::any_of(
      shown, [](const report::Scope* scope) { return scope->in_use.has_value(); });
  table.add({"device", "calls", "peak", "net", pool ? "in-use peak" : "", pool ? "in-use net" : "",
             "scope"});
  for (const report::Scope* scope : shown) {
    const auto& in_use = scope->in_use;
    table.add({device_label(scope->device, scope->host), grouped(scope->calls),
               human_size(scope->peak), signed_size(scope->net),
               in_use ? human_size(in_use->peak) : "", in_use ? signed_size(in_use->net) : "",
               shortened(scope->name, 80)});
  }
  const size_t rest = report.detail->scopes.size() - shown.size();
  if (rest > 0) table.end_with(fmt::format("and {} more, in the JSON report", grouped(rest)));
  return table;
}

}  // namespace gpumem::render

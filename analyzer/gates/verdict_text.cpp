// A verdict in each format.
#include <map>

#include "analyzer/base/strings.h"
#include "analyzer/compare/changes_json.h"
#include "analyzer/gates/verdict.h"
#include "analyzer/render/markup.h"
#include "analyzer/render/site_text.h"
#include "analyzer/render/table.h"
#include "analyzer/render/text.h"

namespace gpumem::gates {
namespace {

using render::markdown_list;
using render::xml_text;

// A comment on a pull request may have 65,536 characters.
constexpr size_t kMostInMarkdown = 25;
constexpr size_t kMostPassesListed = 64;

const char* word(Outcome outcome) {
  return outcome == Outcome::passed   ? "passed"
         : outcome == Outcome::failed ? "FAILED"
                                      : "CANNOT JUDGE";
}

std::string json_word(Outcome outcome) { return replaced(lower_case(word(outcome)), " ", "_"); }

std::string tally(const Verdict& verdict) {
  if (verdict.outcome() == Outcome::passed)
    return counted(verdict.results.size(), "check", "checks");
  std::vector<std::string> parts;
  for (const auto& [outcome, verb] : {std::pair(Outcome::failed, "failed"),
                                      std::pair(Outcome::cannot_judge, "could not be judged"),
                                      std::pair(Outcome::passed, "passed")}) {
    const size_t count = verdict.count(outcome);
    if (count > 0)
      parts.push_back((parts.empty() ? counted(count, "check", "checks") : grouped(count)) + " " +
                      verb);
  }
  return listed(parts);
}

// What the reader must know before trusting any of the results.
std::vector<std::string> remarks(const Verdict& verdict) {
  std::vector<std::string> lines;
  lines.reserve(verdict.notes.size());
  for (const std::string& note : verdict.notes) lines.push_back("Note: " + note);
  if (!verdict.simulated) return lines;
  lines.push_back("SIMULATED: " + render::simulated_sentence(*verdict.simulated));
  for (const std::string& caveat : verdict.simulated->caveats) lines.push_back("Caveat: " + caveat);
  return lines;
}

// A large job passes once for each rank, so each gate has only its highest figure.
void add_highest_passes(const Verdict& verdict, std::vector<std::string>& lines) {
  std::map<std::pair<std::string, std::optional<std::string>>, std::pair<const Result*, size_t>>
      gates;
  for (const Result& result : verdict.results) {
    if (result.outcome != Outcome::passed) continue;
    auto& [highest, count] = gates[{result.gate, result.figure}];
    if (count++ == 0 || result.value > highest->value) highest = &result;
  }
  for (const auto& [gate, passes] : gates) {
    const auto& [highest, count] = passes;
    lines.push_back("passed: " + highest->message +
                    (count > 1 ? fmt::format("; that is the highest of {}", grouped(count)) : ""));
  }
}

render::Table site_table(const Result& result) {
  render::Table table("rrrl");
  if (result.changes.empty()) {
    table.add({"", "", "size", "site"});
    for (const report::Site& site : result.holders)
      table.add({"", "", human_size(site.bytes), render::one_line(site)});
    return table;
  }
  table.add({"baseline", "now", "change", "site"});
  for (const compare::Change& change : result.changes) {
    table.add({human_size(change.before), human_size(change.after), signed_size(change.rise()),
               change.site + (change.scope ? ", scope " + *change.scope : "")});
  }
  return table;
}

// The message names the first site already.
bool has_more_sites(const Result& result) {
  return result.changes.size() + result.holders.size() > 1;
}

void add_result(const Result& result, const std::string& lead, std::vector<std::string>& lines) {
  lines.push_back(lead + result.message);
  if (!has_more_sites(result)) return;
  std::ranges::move(split(site_table(result).text(4), '\n'), std::back_inserter(lines));
  lines.pop_back();
}

Json to_json(const Verdict& verdict) {
  Json results = Json::array();
  for (const Result& result : verdict.results) {
    results.push_back({
        {"gate", result.gate},
        {"outcome", json_word(result.outcome)},
        {"message", result.message},
        {"device", encode_json(result.device)},
        {"host", encode_json(result.host)},
        {"process", encode_json(result.process)},
        {"scope", encode_json(result.scope)},
        {"library", encode_json(result.library)},
        {"layer", encode_json(result.layer)},
        {"figure", encode_json(result.figure)},
        {"value", encode_json(result.value)},
        {"limit", encode_json(result.limit)},
        {"baseline", encode_json(result.baseline)},
        {"holders", encode_json(result.holders)},
        {"changes", encode_json(result.changes)},
    });
  }
  Json simulated;
  if (verdict.simulated)
    simulated = {{"gpu", verdict.simulated->gpu}, {"caveats", verdict.simulated->caveats}};
  return {{"schema", "gpumem.check/1"},
          {"verdict", json_word(verdict.outcome())},
          {"status", static_cast<int>(verdict.outcome())},
          {"command", verdict.command},
          {"simulated", simulated},
          {"results", results},
          {"notes", verdict.notes}};
}

std::string to_markdown(const Verdict& verdict) {
  std::string out = fmt::format(
      "## GPU memory: {}\n\n{}\n", word(verdict.outcome()),
      render::markdown_text(fmt::format("{}, for {}", tally(verdict),
                                        render::shortened(command_line(verdict.command), 200))));
  for (const Outcome outcome : {Outcome::failed, Outcome::cannot_judge}) {
    size_t shown = 0;
    for (const Result& result : verdict.results) {
      if (result.outcome != outcome || ++shown > kMostInMarkdown) continue;
      out += fmt::format("\n**{}:** {}\n{}", word(outcome), render::markdown_text(result.message),
                         has_more_sites(result) ? site_table(result).markdown() : "");
    }
    if (shown > kMostInMarkdown) out += fmt::format("\nAnd {} more.\n", shown - kMostInMarkdown);
  }
  std::vector<std::string> passed;
  for (const Result& result : verdict.results) {
    if (result.outcome == Outcome::passed) passed.push_back(result.message);
  }
  if (const size_t all = passed.size(); all > 4 * kMostInMarkdown) {
    passed.resize(4 * kMostInMarkdown);
    passed.push_back(fmt::format("and {} more", all - passed.size()));
  }
  if (!passed.empty()) {
    out += fmt::format("\n<details{}><summary>Passed</summary>\n{}\n</details>\n",
                       verdict.outcome() == Outcome::passed && passed.size() <= 8 ? " open" : "",
                       markdown_list(passed));
  }
  return out + markdown_list(remarks(verdict));
}

std::string xml_lines(const std::vector<std::string>& lines) {
  std::string out;
  for (const std::string& line : lines) out += xml_text(line) + "\n";
  return out;
}

std::string to_junit(const Verdict& verdict) {
  const std::string counts =
      fmt::format(R"(name="gpumem" tests="{}" failures="{}" errors="{}")", verdict.results.size(),
                  verdict.count(Outcome::failed), verdict.count(Outcome::cannot_judge));
  std::string out = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n"
      "  <testsuite {0} skipped=\"0\">\n",
      counts);
  std::map<std::string, size_t> names;
  for (const Result& result : verdict.results) {
    std::string name(trimmed(result.text() + " " + result.figure.value_or("")));
    if (name.empty()) name = result.gate;
    // Readers keep only one of the cases that have the same name.
    if (const size_t number = ++names[result.gate + name]; number > 1)
      name += fmt::format(" ({})", number);
    out += fmt::format("    <testcase classname=\"gpumem.{}\" name=\"{}\">\n", result.gate,
                       xml_text(name));
    std::vector<std::string> body;
    add_result(result, "", body);
    out += result.outcome == Outcome::passed
               ? fmt::format("      <system-out>{}</system-out>\n", xml_text(result.message))
               : fmt::format("      <{0} message=\"{1}\" type=\"{2}\">{3}</{0}>\n",
                             result.outcome == Outcome::failed ? "failure" : "error",
                             xml_text(result.message), json_word(result.outcome), xml_lines(body));
    out += "    </testcase>\n";
  }
  return out + fmt::format("    <system-out>{}</system-out>\n  </testsuite>\n</testsuites>\n",
                           xml_lines(remarks(verdict)));
}

}  // namespace

std::string Subject::text() const {
  std::string out = device ? render::device_label(*device, host) : "";
  if (process) out += (out.empty() ? *process : " (" + *process + ")");
  if (scope) out += " scope " + *scope;
  if (library) out += " library " + *library;
  if (layer) out += " layer " + *layer;
  return std::string(trimmed(out));
}

std::vector<std::string> verdict_lines(const Verdict& verdict) {
  std::vector<std::string> lines;
  // The worst come last, where a log ends.
  const auto add = [&](Outcome outcome) {
    for (const Result& result : verdict.results) {
      if (result.outcome == outcome) add_result(result, fmt::format("{}: ", word(outcome)), lines);
    }
  };
  if (verdict.count(Outcome::passed) > kMostPassesListed) {
    add_highest_passes(verdict, lines);
  } else {
    add(Outcome::passed);
  }
  std::ranges::move(remarks(verdict), std::back_inserter(lines));
  add(Outcome::cannot_judge);
  add(Outcome::failed);
  lines.push_back(
      fmt::format("GPU memory check: {} ({})", word(verdict.outcome()), tally(verdict)));
  return lines;
}

std::string verdict_text(const Verdict& verdict, const std::string& format) {
  if (format == "json") return json_text(to_json(verdict));
  if (format == "markdown") return to_markdown(verdict);
  if (format == "junit") return to_junit(verdict);
  std::string out;
  for (const std::string& line : verdict_lines(verdict)) out += printable(line) + "\n";
  return out;
}

}  // namespace gpumem::gates

// The manual pages, in man(7)'s macros. The build writes them.
#include <algorithm>

#include "analyzer/base/error.h"
#include "analyzer/base/io.h"
#include "analyzer/base/strings.h"
#include "analyzer/cli/commands.h"
#include "analyzer/cli/manual_prose.h"
#include "gpumem/format/options.h"

namespace gpumem::cli {
namespace {

// Each character stays itself, so that what is copied from a page works in a shell.
std::string roff(std::string_view text) {
  std::string escaped = replaced(replaced(text, "\\", "\\e"), "-", "\\-");
  escaped = replaced(replaced(escaped, "'", "\\(aq"), "`", "\\(ga");
  return escaped.starts_with('.') ? "\\&" + escaped : escaped;
}

std::string bold(std::string_view text) { return "\\fB" + roff(text) + "\\fR"; }
std::string italic(std::string_view text) { return "\\fI" + roff(text) + "\\fR"; }

std::string entry(const std::string& term, std::string_view meaning) {
  return fmt::format(".TP\n{}\n{}\n", term, roff(meaning));
}

std::string section(std::string title, const std::string& body) {
  std::ranges::transform(title, title.begin(), [](unsigned char c) { return std::toupper(c); });
  return body.empty() ? "" : fmt::format(".SH \"{}\"\n{}", title, body);
}

std::string term_of(const Parameter& parameter) {
  std::string term;
  for (const std::string& flag : parameter.flags) term += (term.empty() ? "" : ", ") + bold(flag);
  if (parameter.value.empty()) return term;
  // A long list of choices may be broken after any of them.
  const std::string value = replaced(italic(parameter.value), "|", "|\\:");
  return term + (term.empty() ? "" : " ") + value + (parameter.repeats ? "..." : "");
}

std::string synopsis_of(const Command& command) {
  std::string line = bold("gpumem " + command.name);
  if (command.options.size() > 1) line += " [" + italic("OPTIONS") + "]";
  for (const Parameter& option : command.options) {
    if (option.is_required) line += " " + bold(option.flags[0]) + " " + italic(option.value);
  }
  for (const Parameter& argument : command.arguments)
    line += argument.is_required ? " " + term_of(argument) : " [" + term_of(argument) + "]";
  if (command.takes_program)
    line += fmt::format(" [{}] {} [{}...]", bold("--"), italic("PROGRAM"), italic("ARG"));
  return line + "\n";
}

std::string parameter_sections(const Command& command) {
  std::string arguments;
  for (const Parameter& argument : command.arguments)
    arguments += entry(term_of(argument), argument.help);
  std::vector<std::pair<std::string, std::string>> groups;
  for (const Parameter& option : command.options) {
    auto group = std::ranges::find(groups, option.group, &decltype(groups)::value_type::first);
    if (group == groups.end()) group = groups.insert(group, {option.group, ""});
    group->second += entry(term_of(option), option.help);
  }
  std::string sections = section("Arguments", arguments);
  for (const auto& [title, body] : groups) sections += section(title, body);

  std::string values;
  for (const auto& [kind, meaning] : kValueKinds) {
    if (sections.find(std::string(kind) + "\\fR") != std::string::npos)
      values += entry(italic(kind), meaning);
  }
  return sections + section("Values", values);
}

std::string variables_of(const Command& command) {
  std::string entries;
  for (const format::Option& known : format::kOptions) {
    const bool has_it = std::ranges::any_of(command.options, [&](const Parameter& option) {
      return option.flags.back() == known.flag;
    });
    const char* how = known.value_name != nullptr ? "The value of {}, if that is not given."
                                                  : "If it is on, the same as {}.";
    if (has_it) entries += entry(bold(known.variable), fmt::format(fmt::runtime(how), known.flag));
  }
  return entries;
}

std::vector<std::string> lines_of(std::string_view text) {
  return text.empty() ? std::vector<std::string>() : split(text, '\n');
}

struct ManualPage {
  std::string name;
  std::string summary;
  std::string synopsis;
  std::string reference;  // whole sections
  std::string see_also;
};

std::string page_text(const ManualPage& page, const Command& command, const std::string& version) {
  const auto* found = std::ranges::find(kProse, command.name, &Prose::command);
  const std::string sentence = command.summary + ".";
  const Prose prose = found != std::end(kProse) ? *found : Prose{"", sentence, ""};
  std::string description;
  for (const std::string& paragraph : lines_of(prose.description))
    description += (description.empty() ? "" : ".PP\n") + roff(paragraph) + "\n";
  std::string statuses;
  for (const std::string& line : lines_of(prose.statuses))
    statuses += entry(bold(split(line, '\t')[0]), split(line, '\t')[1]);
  const std::string examples =
      prose.examples.empty() ? "" : fmt::format(".EX\n{}\n.EE\n", roff(prose.examples));

  // No date, so that each build gives the same bytes; no hyphenation, which would split flags.
  return fmt::format(".TH {} 1 \"\" \"gpumem {}\" \"gpumem Manual\"\n.nh\n.ad l\n", roff(page.name),
                     version) +
         section("Name", roff(page.name + " - " + page.summary) + "\n") +
         section("Synopsis", page.synopsis) + section("Description", description) + page.reference +
         section("Environment", variables_of(command)) + section("Exit status", statuses) +
         section("Examples", examples) + section("See also", page.see_also);
}

}  // namespace

int write_manual(const CommandTable& table, const std::string& folder) {
  std::filesystem::create_directories(folder);
  const auto write = [&](const ManualPage& page, const Command& command) {
    write_output(Path(folder) / (page.name + ".1"), page_text(page, command, table.version));
  };
  std::string commands;
  for (const Command& command : table.commands) {
    const std::string name = "gpumem-" + command.name;
    commands += entry(bold(name) + "(1)", command.summary);
    write({name, command.summary, synopsis_of(command), parameter_sections(command),
           bold("gpumem") + "(1)\n"},
          command);
  }
  write({"gpumem", replaced(table.top.summary, "gpumem: ", ""),
         fmt::format("{} {} [{}...]\n", bold("gpumem"), italic("COMMAND"), italic("ARG")),
         section("Commands", commands) + parameter_sections(table.top),
         "The whole manual is in the docs folder of the source.\n"},
        table.top);
  return 0;
}

}  // namespace gpumem::cli

#include "analyzer/cli/command_table.h"

#include "analyzer/base/strings.h"
#include "analyzer/cli/option_groups.h"

namespace gpumem::cli {
namespace {

// CLI11 writes the members of a set after the type, as in TEXT:{text,json}.
std::string value_of(const CLI::Option& option) {
  if (option.get_items_expected_max() == 0) return "";
  const std::string type = option.get_type_name();
  if (const size_t set = type.find(":{"); set != std::string::npos)
    return replaced(type.substr(set + 2, type.find('}', set) - set - 2), ",", "|");
  return option.get_positional() && type == "TEXT" ? option.get_name(true) : type;
}

Parameter parameter_of(const CLI::Option& option) {
  Parameter parameter;
  for (const std::string& name : option.get_snames()) parameter.flags.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) parameter.flags.push_back("--" + name);
  parameter.value = value_of(option);
  // A word in capitals stands for something else.
  for (const std::string& word : split(parameter.value, '|')) {
    if (!word.empty() && word[0] >= 'a' && word[0] <= 'z') parameter.choices.push_back(word);
  }
  parameter.help = option.get_description();
  parameter.group = option.get_group();
  parameter.is_required = option.get_required();
  parameter.repeats = option.get_expected_max() > 1;
  return parameter;
}

Command command_of(const CLI::App& app) {
  Command command{app.get_name(), app.get_description(), {}, {}, takes_program(app)};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;  // hidden
    (option->get_positional() ? command.arguments : command.options)
        .push_back(parameter_of(*option));
  }
  return command;
}

}  // namespace

CommandTable table_of(const CLI::App& app) {
  CommandTable table{GPUMEM_VERSION, command_of(app), {}};
  for (const CLI::App* command : app.get_subcommands({}))
    table.commands.push_back(command_of(*command));
  return table;
}

}  // namespace gpumem::cli

// What the parser knows of the command line, as plain values. The manual pages and the shells'
// completion are made from it, so they have whatever main.cpp defines.
#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace gpumem::cli {

// An option, or a positional argument.
struct Parameter {
  std::vector<std::string> flags;  // the short one first; none for a positional argument
  std::string value;               // as in FILE or on|off; empty for a switch
  std::vector<std::string> choices;
  std::string help;
  std::string group;
  bool is_required = false;
  bool repeats = false;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Parameter> options;
  std::vector<Parameter> arguments;
  bool takes_program = false;
};

struct CommandTable {
  std::string version;
  Command top;
  std::vector<Command> commands;
};

CommandTable table_of(const CLI::App& app);

}  // namespace gpumem::cli

// Tells a shell what may come next. The first line of the answer is one of:
//
//   words      only those that follow, a line each: the word, a tab and what it means
//   files      those, and the names of files
//   folders    those, and the names of folders
//   program N  whatever the shell knows of the program that begins at word N; gpumem is word 0
//
// In --flag=VALUE they stand for the VALUE. The shell drops those that do not match what is typed.
#include <algorithm>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/cli/commands.h"
#include "analyzer/launch/installation.h"
#include "analyzer/live/live_process.h"

namespace gpumem::cli {
namespace {

std::string offer(std::string_view word, std::string_view meaning = "") {
  return fmt::format("{}\t{}\n", word, printable(meaning));
}

bool is_any_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::string values_of(const Parameter& parameter) {
  std::string answer = "words\n";
  if (is_any_of(parameter.value, {"FILE", "RUN", "OLD", "NEW", "CONFIG", "PROGRAM"}))
    return "files\n";
  if (is_any_of(parameter.value, {"DIR", "CAPTURE"})) return "folders\n";
  for (const std::string& choice : parameter.choices) answer += offer(choice);
  if (parameter.value == "PID") {
    for (const live::LiveProcess& process : live::LiveProcess::all()) {
      const std::string command = replaced(proc_file(process.pid(), "cmdline"), {"\0", 1}, " ");
      answer += offer(std::to_string(process.pid()), trimmed(command));
    }
  }
  return answer;
}

// A profile's file is offered once no card's name begins so.
std::string cards_like(std::string_view typed) {
  std::string cards;
  for (const std::string& card : launch::simulated_cards()) {
    if (card.starts_with(typed)) cards += offer(card);
  }
  return cards.empty() ? "files\n" : "words\n" + cards;
}

std::string values_of(const Parameter& option, std::string_view typed) {
  return option.value.starts_with("GPU") ? cards_like(typed) : values_of(option);
}

std::string flags_of(const Command& command) {
  std::string answer = "words\n";
  for (const Parameter& option : command.options) answer += offer(option.flags.back(), option.help);
  return answer;
}

const Parameter* option_with_value(const Command& command, std::string_view flag) {
  const auto found = std::ranges::find_if(command.options, [&](const Parameter& option) {
    return !option.value.empty() && std::ranges::count(option.flags, flag) > 0;
  });
  return found != command.options.end() ? &*found : nullptr;
}

// The first word is the command's name.
std::string answer_within(const Command& command, std::span<const std::string> words) {
  const size_t last = words.size() - 1;
  const std::string& typed = words[last];
  size_t arguments = 0;
  for (size_t index = 1; index < last; ++index) {
    const std::string& word = words[index];
    if (const Parameter* option = option_with_value(command, word)) {
      if (++index == last) return values_of(*option, typed);
    } else if (command.takes_program && (word == "--" || !word.starts_with('-'))) {
      return fmt::format("program {}\n", index + (word == "--" ? 2 : 1));
    } else if (!word.starts_with('-')) {
      ++arguments;
    }
  }
  if (const size_t sign = typed.find('='); typed.starts_with("--") && sign != std::string::npos) {
    const Parameter* option = option_with_value(command, typed.substr(0, sign));
    return option != nullptr ? values_of(*option, typed.substr(sign + 1)) : "files\n";
  }
  if (typed.starts_with('-')) return flags_of(command);
  if (command.takes_program) return fmt::format("program {}\n", last + 1);
  if (arguments < command.arguments.size()) return values_of(command.arguments[arguments]);
  const bool takes_more = !command.arguments.empty() && command.arguments.back().repeats;
  return takes_more ? values_of(command.arguments.back()) : flags_of(command);
}

std::string answer_to(const CommandTable& table, std::span<const std::string> words) {
  if (words.size() > 1) {
    const auto command = std::ranges::find(table.commands, words[0], &Command::name);
    return command != table.commands.end() ? answer_within(*command, words) : "words\n";
  }
  if (!words.empty() && words[0].starts_with('-')) return flags_of(table.top);
  std::string answer = "words\n";
  for (const Command& command : table.commands) answer += offer(command.name, command.summary);
  return answer;
}

}  // namespace

int complete(const CommandTable& table, std::span<const std::string> words) {
  write_output("-", answer_to(table, words));
  return 0;
}

}  // namespace gpumem::cli

// The options of `gpumem run` and `gpumem fit` that reach the shim. Each is a flag on the command
// line and a variable in the environment. The command line, its help, its checks and the shim all
// read this one table.
#pragma once

#include <cstdint>

#include "gpumem/base/size.h"
#include "gpumem/base/text.h"
#include "gpumem/format/variables.h"

namespace gpumem::format {

inline constexpr uint64_t kNoLimit = UINT64_MAX;

struct StackKinds {
  bool native = false;
  bool python = false;
};

struct Options {
  // Sets each to its default in the table.
  Options();

  uint64_t max_capture = 0;
  uint64_t limit = kNoLimit;
  StackKinds stacks;
  bool layers = false;
  bool advises = false;
  Text step_scope;
};

struct Option {
  const char* flag;
  const char* variable;
  const char* value_name;  // null for a flag, which stands for "on"
  const char* help;
  const char* default_value = nullptr;
  const char* expected = "";  // what a value has to be, for errors
  uint64_t least_size = 0;    // above 0 if the value is a size
  // False if it refuses the value, and then it changes nothing.
  bool (*parse)(const Option& option, const char* typed, Options& options);
};

template <uint64_t Options::* field>
bool parse_size_option(const Option& option, const char* typed, Options& options) {
  const uint64_t size = parse_size(typed).value_or(0);
  if (size >= option.least_size) options.*field = size;
  return size >= option.least_size;
}

template <bool Options::* field>
bool parse_switch(const Option& /*option*/, const char* typed, Options& options) {
  if (!is_one_of(typed, {"on", "off", "1", "0"})) return false;
  options.*field = is_one_of(typed, {"on", "1"});
  return true;
}

inline constexpr Option kOptions[] = {
    {.flag = "--max-capture",
     .variable = "GPUMEM_MAX_CAPTURE",
     .value_name = "SIZE",
     .help = "The most that each process may record",
     .default_value = "1GiB",
     .expected = "a size of at least 1MiB",
     .least_size = 1 << 20,
     .parse = parse_size_option<&Options::max_capture>},
    {.flag = "--limit",
     .variable = "GPUMEM_LIMIT",
     .value_name = "SIZE",
     .help = "Behave like a card of that size",
     .expected = "a size above 0",
     .least_size = 1,
     .parse = parse_size_option<&Options::limit>},
    {.flag = "--stacks",
     .variable = "GPUMEM_STACKS",
     .value_name = "all|native|python|none",
     .help = "Which stacks to record",
     .default_value = "all",
     .expected = "all, native, python or none",
     .parse =
         [](const Option&, const char* typed, Options& options) {
           if (!is_one_of(typed, {"all", "native", "python", "none"})) return false;
           options.stacks = {is_one_of(typed, {"all", "native"}),
                             is_one_of(typed, {"all", "python"})};
           return true;
         }},
    {.flag = "--layers",
     .variable = "GPUMEM_LAYERS",
     .value_name = "on|off",
     .help = "Whether to follow PyTorch's layers, steps and operators",
     .default_value = "on",
     .expected = "on or off",
     .parse = parse_switch<&Options::layers>},
    {.flag = "--advise",
     .variable = "GPUMEM_ADVISE",
     .value_name = nullptr,
     .help = "Also record when each block is used, to say more of what to change",
     .default_value = "off",
     .expected = "on or off",
     .parse = parse_switch<&Options::advises>},
    {.flag = "--step-scope",
     .variable = "GPUMEM_STEP_SCOPE",
     .value_name = "NAME",
     .help = "The scope that is a step (default: a top-level one that repeats)",
     .parse =
         [](const Option&, const char* typed, Options& options) {
           options.step_scope = Text(typed);
           return true;
         }},
};

inline Options::Options() {
  for (const Option& option : kOptions) {
    if (option.default_value != nullptr) option.parse(option, option.default_value, *this);
  }
}

}  // namespace gpumem::format

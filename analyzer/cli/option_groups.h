// The options that several commands have.
#pragma once

#include <CLI/CLI.hpp>

#include "analyzer/cli/run_options.h"

namespace gpumem::cli {

std::string not_empty(const std::string& given);

// CLI11 would read an empty value as none at all.
CLI::Option* add_text(CLI::App& command, const std::string& name, std::optional<std::string>& value,
                      const std::string& type, const std::string& help);

void add_output(CLI::App& command, std::string& format, const std::vector<std::string>& formats,
                std::string& file);
void add_expectations(CLI::App& command, gates::Options& gates, const std::string& group);
void add_gates(CLI::App& command, gates::Options& gates);

// Those that reach the program's own process.
void add_recording_options(CLI::App& command, RunOptions& run);
// Those of `run` that `fit` has too, and the program after them.
void add_run_options(CLI::App& command, RunOptions& run);
bool takes_program(const CLI::App& command);

}  // namespace gpumem::cli

// The commands, one to a file. Each returns its exit status, or throws an Error. Only main.cpp
// knows the command line.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyzer/cli/command_table.h"
#include "analyzer/cli/run_options.h"
#include "analyzer/gates/options.h"

namespace gpumem::cli {

inline constexpr int kRunFailure = 125;
int run(const RunOptions& options);

struct ReadOptions {
  std::vector<std::string> runs;
  std::string format = "text";
  std::string output = "-";
};

struct ReportOptions : ReadOptions {
  std::optional<std::string> rank;
  std::optional<std::string> at;
  bool in_use = false;
  std::optional<std::string> device;
};
std::vector<std::string> report_formats();
int report(const ReportOptions& options);

struct CheckOptions : ReadOptions {
  gates::Options gates;
};
int check(const CheckOptions& options);

struct DiffOptions {
  std::string before;
  std::string after;
  std::string format = "text";
  std::string output = "-";
  std::optional<std::string> warmup;
};
int diff(const DiffOptions& options);

struct EstimateOptions {
  std::vector<std::string> from;
  std::optional<std::string> model;
  std::optional<std::string> save;
  std::optional<std::string> batch;
  std::optional<std::string> capacity;
  std::optional<std::string> layer;
  std::optional<std::string> type;
  std::optional<std::string> mode;
  std::optional<std::string> dtype;
  std::string cache = "device";
  std::optional<std::string> scale;
  std::string format = "text";
  std::string output = "-";
};
int estimate(const EstimateOptions& options);

struct FitOptions {
  RunOptions run;  // without gates
  std::optional<std::string> vary;
  std::optional<std::string> least;
  std::optional<std::string> most;
  std::optional<std::string> max_batch;
  std::optional<std::string> multiple;
};
int fit(const FitOptions& options);

struct InfoOptions {
  int pid = 0;
  std::optional<std::string> device;
};
int info(const InfoOptions& options);

struct ControlOptions {
  int pid = 0;
  std::string request;
  std::optional<std::string> argument;
};
int control(const ControlOptions& options);

struct TopOptions {
  std::optional<std::string> interval;
  bool once = false;
};
int top(const TopOptions& options);

struct MetricsOptions {
  std::optional<std::string> listen;
};
int metrics(const MetricsOptions& options);

struct DoctorOptions {
  std::optional<std::string> simulate;
};
int doctor(const DoctorOptions& options);

struct CalibrateOptions {
  std::string output;
  std::optional<std::string> simulate;
};
int calibrate(const CalibrateOptions& options);

struct HollowOptions {
  std::string config;
  std::string output;
  std::string python = "python3";
};
int hollow(const HollowOptions& options);

struct KernelOptions {
  RunOptions run;
  std::optional<std::string> python;
  std::optional<std::string> name;
  std::optional<std::string> prefix;
  bool starts = false;
};
int kernel(const KernelOptions& options);
// For the notebook's magic, which writes to its standard input.
int report_cell();

std::vector<std::string> shells();
int completion(const std::string& shell);
// For the scripts that `completion` prints. The last word is the one that is being typed.
int complete(const CommandTable& table, std::span<const std::string> words);
int write_manual(const CommandTable& table, const std::string& folder);

int pack(const std::vector<std::string>& folders);

int preload_path();
int unpack();
int source_lines(std::span<const std::string> arguments);

}  // namespace gpumem::cli

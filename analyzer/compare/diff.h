// What changed between two runs. docs/diff.md gives the meaning of each field.
#pragma once

#include "analyzer/base/io.h"
#include "analyzer/compare/changes.h"
#include "analyzer/report/report.h"

namespace gpumem::compare {

// Either side is null where it is not known. What a run lacks is 0.
struct Pair {
  std::optional<int64_t> before;
  std::optional<int64_t> after;

  bool differs() const { return before != after; }
};

struct LibraryDiff {
  std::optional<std::string> library;
  Pair at_peak;
  Pair peak;
  Pair leaked;
};

struct ScopeDiff {
  std::string name;
  Pair calls;
  Pair peak;
  Pair net;
  Pair in_use_peak;
};

struct LayerDiff {
  std::string name;
  std::string type;
  report::ByType<Pair> bytes = {};
};

struct KvCacheDiff {
  Pair peak;
  Pair bytes_per_token;
};

struct PartDiff {
  std::string what;
  Pair bytes;
};

// Or managed, pinned or imported memory. The lists hold only what changed.
struct DeviceDiff {
  std::string device;
  std::optional<std::string> host;
  std::optional<std::string> host_before;  // not in the JSON
  std::optional<std::string> only_in;      // "before" or "after"
  Pair peak;
  Pair in_use_peak;
  std::optional<KvCacheDiff> kv_cache;  // if either run has one
  Pair current;
  Pair leaked;
  Pair growth_per_step;
  Pair allocations;
  Pair failed_allocations;
  Pair launches;
  std::optional<Changes> at_peak;
  std::optional<Changes> in_use_at_peak;
  std::optional<Changes> leaks;
  std::vector<LibraryDiff> libraries;
  std::vector<ScopeDiff> scopes;
  std::optional<std::vector<LayerDiff>> layers;  // if both runs know theirs
  std::optional<std::vector<PartDiff>> parts;    // if only one run was simulated
};

struct Side {
  std::vector<std::string> command;
  std::optional<std::string> simulated;
  bool unreliable = false;
};

struct Diff {
  Side before;
  Side after;
  std::vector<std::string> warnings;
  std::optional<std::string> first_difference;  // of a simulated and a real capture
  std::vector<DeviceDiff> devices;
};

// Devices are matched by ordinal, and hosts in the order of their ranks.
Diff diff(const report::Report& before, const report::Report& after);

// `format` is text or markdown.
std::string diff_text(const Diff& diff, const std::string& format);
// Either of those, or json or yaml.
void write_diff(const Diff& diff, const std::string& format, const Writer& write);

}  // namespace gpumem::compare

// The report: all that the analyzer concludes. Writers read nothing else, so a saved report
// serves them as well as a capture. docs/report.md gives the meaning of each field.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/base/stored_name.h"
#include "analyzer/report/advice.h"
#include "analyzer/report/layer.h"
#include "analyzer/report/pool.h"
#include "analyzer/report/site.h"
#include "analyzer/report/snapshot.h"
#include "analyzer/report/untracked.h"
#include "analyzer/report/world.h"
#include "gpumem/format/finding.h"

namespace gpumem::report {

struct Exit {
  std::optional<int> code;
  std::optional<int> signal;
};

// Bytes that the simulator took for something, and how few or many a real card may take.
struct AssumedSize {
  std::string what;
  uint64_t size = 0;
  uint64_t least = 0;
  uint64_t most = 0;
};

struct Simulated {
  std::string gpu;
  std::vector<std::string> caveats;
  std::optional<uint64_t> context = {};                  // what one takes of a card
  std::optional<bool> past_oom = {};                     // only if so
  std::optional<std::vector<AssumedSize>> assumed = {};  // of each, the most in any process
  std::optional<std::string> verdict = {};  // "fits", "does_not_fit" or "too_close_to_call"
  std::optional<World> world = {};
};

// All unknown when no CUDA use was seen.
struct Memory {
  std::optional<uint64_t> num_bytes;
  std::optional<uint64_t> num_bytes_in_gpu;
  std::optional<uint64_t> num_data_buffers;
  std::optional<uint64_t> num_tensors;
};

struct Level {
  uint64_t current = 0;
  uint64_t peak = 0;
  std::optional<std::vector<uint64_t>> peak_bounds;  // low, high
};

inline constexpr uint64_t kLongestWarmup = 10'000;

// The peak after any warm-up of up to that many steps that no earlier entry covers.
struct AfterWarmup {
  uint64_t warmup = 0;
  uint64_t peak = 0;
  std::optional<std::vector<uint64_t>> peak_bounds = {};
  std::optional<Sites> at_peak = {};  // only for the warm-up that was asked for
};

struct InUse : Level {
  PoolSet source;
  Sites at_peak;
  Sites at_exit;
  std::optional<std::vector<AfterWarmup>> after_warmup;
  std::optional<PoolShare> share;  // unless events were dropped
};

struct Library {
  std::optional<std::string> library;
  uint64_t at_peak = 0;
  std::optional<uint64_t> peak;  // its own
  std::optional<uint64_t> leaked;
  std::optional<Site> largest;
};

struct LoopGrowth {
  std::string growth_steps;
  int64_t growth_per_step = 0;
  Sites growing;
};

struct Holders {
  Sites at_peak;
  std::optional<Sites> leaks;
  std::optional<int64_t> growth_per_step;
  std::optional<Sites> growing;
  std::optional<std::string> growth_steps;              // what was taken for a step, in words
  std::optional<std::string> growth_doubt;              // why it may grow faster than that
  std::optional<std::vector<LoopGrowth>> also_growing;  // slower loops, fastest first
};

// This and RunDetail are absent for a run from before sites were recorded.
struct DeviceDetail : Holders {
  std::optional<uint64_t> unlimited_capacity;  // only under a limit
  std::optional<bool> memory_growth;
  std::optional<std::string> memory_growth_evidence;
  std::optional<Sites> at_end;                           // only where leaks are not known
  std::optional<std::vector<AfterWarmup>> after_warmup;  // only in a run with steps
  std::optional<InUse> in_use;
  std::optional<TypeBytes> by_type;  // at the in-use peak, or else at the peak
  std::optional<KvCache> kv_cache;
  std::optional<Outlook> outlook;
  std::optional<std::vector<Library>> libraries;  // not for a single process
};

struct Device : Level {
  std::string device;
  std::optional<std::string> host;  // only with several hosts
  std::optional<std::string> uuid;
  std::optional<std::string> name;
  std::optional<uint64_t> capacity;
  uint64_t allocations = 0;
  uint64_t frees = 0;
  uint64_t failed_allocations = 0;
  std::optional<uint64_t> launches = 0;
  std::optional<DeviceDetail> detail;
  std::optional<SnapshotTrace> snapshot;  // only if it was read from one
};

// A process's own managed or pinned memory. Its growth is only in the run's.
struct OwnMemory : Holders {
  std::string memory;
  uint64_t peak = 0;
  uint64_t cached = 0;  // of the peak: a framework's cache of pinned memory
};

struct Process {
  std::string host;
  uint64_t pid = 0;
  std::optional<uint64_t> rank;
  std::vector<std::string> command;
  std::vector<Device> devices;
  std::optional<std::vector<OwnMemory>> other_memory = {};  // where used
};

struct FailedProcess {
  std::string host;
  uint64_t pid = 0;
  std::vector<std::string> command;
  std::optional<int> code;  // none if it crashed or was killed
};

// A process that outlived the program.
struct Leftover {
  uint64_t pid = 0;
  std::vector<std::string> command;
};

struct Kernel {
  std::string name;
  std::string device;
  std::optional<std::string> host;
  uint64_t launches = 0;
};

struct ScopeLevel {
  uint64_t peak = 0;
  int64_t net = 0;
};

struct Scope : ScopeLevel {
  std::string name;
  std::string device;
  std::optional<std::string> host;
  uint64_t calls = 0;
  std::optional<ScopeLevel> in_use;
};

struct Steps {
  std::string scope;
  uint64_t count = 0;
};

struct OtherMemory : Holders {
  std::string memory;  // "managed" or "pinned"
};

struct OutOfMemory {
  std::string device;
  std::optional<std::string> host;
  uint64_t pid = 0;
  std::optional<uint64_t> rank;
  uint64_t requested = 0;
  bool recovered = false;
  std::optional<std::string> library;
  std::optional<std::string> scope;
  Stack stack;
  Sites holders;
  std::optional<Sites> in_use_holders;
  std::optional<PoolFailure> pool;
};

struct RunDetail {
  std::optional<std::string> stopped;  // "steps" or "timeout"
  std::optional<Steps> steps;
  std::vector<Scope> scopes;
  std::optional<std::vector<Layer>> layers;  // unless events were dropped
  std::vector<OtherMemory> other_memory;
  std::vector<OutOfMemory> out_of_memory;
};

struct Finding {
  StoredName<FindingKind> kind;
  std::string message;
  std::optional<Stack> stack = {};

  auto operator<=>(const Finding&) const = default;
};

struct Report {
  std::vector<std::string> command;
  Exit exit;
  std::optional<Simulated> simulated;
  bool unreliable = false;
  std::vector<std::string> reasons;
  Memory memory;
  std::vector<Device> devices;
  Level managed;
  Level pinned;
  Level imported;
  std::vector<Process> processes;
  std::optional<std::vector<FailedProcess>> failed_processes;  // these two only if there are any
  std::optional<std::vector<Leftover>> left_running;
  std::vector<Kernel> kernels;
  std::optional<RunDetail> detail;
  std::optional<std::vector<Untracked>> nvidia_smi;  // only if `gpumem run` sampled
  std::vector<Finding> findings;
  std::optional<std::vector<Advice>> advice;  // largest saving first
  std::optional<bool> advised;                // whether uses were recorded

  // Then its figures are those of PyTorch's pool alone, up to the moment of the snapshot.
  bool is_of_snapshots() const { return !devices.empty() && devices[0].snapshot; }
  bool has_finding(const StoredName<FindingKind>& kind) const {
    return std::ranges::count(findings, kind, &Finding::kind) > 0;
  }
};

}  // namespace gpumem::report

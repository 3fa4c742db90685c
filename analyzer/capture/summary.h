// Reads a process's summary (gpumem/format/summary.h), trusting nothing in it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analyzer/base/io.h"
#include "analyzer/capture/segment_file.h"
#include "analyzer/report/report.h"
#include "gpumem/format/records.h"
#include "gpumem/format/totals.h"

namespace gpumem::capture {

struct DeviceRecord {
  std::optional<std::string> name;
  std::optional<std::string> uuid;
  std::optional<uint64_t> capacity;
  std::optional<uint64_t> unlimited_capacity;  // only under a limit
  uint64_t threads = 0;                        // that it holds at once
};

using SiteRecord = format::record::Site;
using FrameRecord = format::record::Frame;
using ContextRecord = format::record::Context;

struct ModuleRecord {
  std::string name;
  std::string path;
  std::string build_id;  // in hex
  // These tell the file if it has no build id.
  uint64_t size = 0;
  uint64_t changed = 0;
};

struct StackRecord {
  struct PythonFrame {
    uint32_t number;  // in `python_frames`
    bool is_entry;    // the outermost of a native call of the evaluator
  };
  std::vector<FrameRecord> native;
  std::vector<PythonFrame> python;
  format::StackId start = format::StackId::none;  // of a worker's thread or work; an earlier one
};

struct PoolFailure : format::record::PoolFailure {
  bool is_refusal;                           // it came with no new failure of the driver's
  std::optional<uint64_t> device_free = {};  // only from a snapshot
};

struct ScopeRecord {
  format::ScopeId parent;
  std::string name;
  format::StepRank rank;
  bool is_inferred = false;  // from PyTorch's work
};

struct ShapeRecord {
  uint16_t data_type;
  std::vector<uint64_t> sizes;
};

// As format::record::Variable.
struct VariableRecord {
  std::string path;
  std::string whole;
  std::string function;
  std::string file;  // empty for the main module's globals
  bool is_in_exception;
  bool is_in_model;
};

struct CompiledModule {
  std::string dotted_name;
  std::string class_name;
};

struct LaunchRecord : format::record::Launches {
  uint64_t count;
};

// What stands for the files of a process that was read from a PyTorch snapshot. Its frames have
// their names already, so the native ones are among its `python_frames` too.
struct SnapshotRecord {
  // Devices' traces may begin at different times, so each has addresses of its own above these.
  static constexpr int kAddressBits = 57;

  format::Encoder log;         // its only segment
  uint64_t events_before = 0;  // the first ones, which set up what the traces begin with
  std::map<format::Account, report::SnapshotTrace> devices;
  std::vector<std::string> notes;
};

struct Digest;

struct Summary {
  std::string stem;  // the path of the process's files, up to the extension
  bool running = false;
  bool knows_holders = true;  // not so in version 1
  bool knows_layers = true;   // nor in version 2
  bool may_be_packed = true;  // nor in version 3

  uint64_t pid = 0;
  uint64_t start_time = 0;  // on the host's monotonic clock, as all times in a capture
  uint64_t start_unix_time = 0;
  std::string host;
  std::string origin;
  std::vector<std::string> command;
  std::optional<uint64_t> rank;
  std::optional<std::string> visible_devices;
  std::optional<std::string> run_visible_devices;

  std::optional<uint64_t> end_time;
  std::optional<int> exit_code;
  std::map<std::string, uint64_t> sightings;  // when others were last seen alive, by RANDOM
  uint64_t last_seen = 0;                     // by any other of the capture
  uint64_t first_segment = 1;
  uint64_t last_segment = 0;
  std::optional<HeldSegments> held_segments;  // only while it is being written
  std::shared_ptr<const Digest> digest;       // of the events that it dropped
  std::shared_ptr<const SnapshotRecord> snapshot;

  std::map<format::Account, DeviceRecord> devices;  // those that it used
  std::vector<ModuleRecord> modules;
  std::vector<report::Frame> python_frames;
  std::vector<StackRecord> stacks;
  std::vector<format::StackId> read_backs;
  // By device: the frameworks whose pools report there, and the program's own.
  std::map<format::Account, report::PoolSet> pools;
  // The most that may have been in use, where that is more than was seen.
  std::map<format::Account, uint64_t> pool_bounds;
  std::vector<PoolFailure> pool_failures;
  std::vector<ScopeRecord> scopes;
  std::vector<std::string> layers;                            // their classes
  std::vector<std::pair<uint32_t, std::string>> layer_names;  // by LayerId, in the model's order
  std::map<std::pair<std::string, uint64_t>, CompiledModule> compiled_lines;  // by file and line
  std::vector<ShapeRecord> shapes;
  std::vector<VariableRecord> variables;
  bool has_uses = false;  // it ran under --advise
  std::string data_type;
  std::map<format::Account, format::record::KvCache::Figures> kv_caches;
  std::vector<ContextRecord> contexts;
  std::vector<SiteRecord> sites;
  std::set<std::pair<format::Account, format::Kind>> site_kinds;
  std::vector<std::string> kernels;
  std::vector<LaunchRecord> launches;
  std::vector<uint8_t> checkpoint;  // encoded Totals; empty before the first

  // Why its bytes may be wrong, as the shim recorded or as reading showed.
  std::vector<std::string> problems;
  std::vector<report::Finding> findings;

  uint64_t launches_on(format::Account device) const;
  std::vector<PoolFailure> refusals() const;
  report::PoolSet pools_on(format::Account device) const {
    return pools.contains(device) ? pools.at(device) : report::PoolSet{{format::Pool::custom}};
  }
  // One with no cache is not counted: its blocks are the program's own, like a custom pool's.
  bool has_frameworks_pool(format::Account device) const {
    report::PoolSet others = pools_on(device);
    others.members.erase(format::Pool::custom);
    for (const format::Pool pool : format::kPoolsWithoutCache) others.members.erase(pool);
    return !others.members.empty();
  }
  bool has_site(format::Account account, format::Kind kind) const {
    return site_kinds.contains({account, kind});
  }
  // Whether a pool there told only its totals, and so its level between two readings is unknown.
  bool has_pool_totals(format::Account account) const {
    return has_site(account, format::Kind::pool_total);
  }

  // Totals with this process's sites and scopes. Nothing if the bytes do not fit them.
  std::optional<format::Totals> decode_totals(format::Bytes bytes) const;
};

// Whether a live process has this file of a capture mapped.
bool is_being_written(const Path& path);

// Only the first record, so it costs the same however large the file is. Nothing if that is
// damaged.
std::optional<Summary> read_process_record(const Path& path);

// Gives the part that is readable, with a problem if that is not all. Throws if there is none.
Summary read_summary(const Path& path);

}  // namespace gpumem::capture

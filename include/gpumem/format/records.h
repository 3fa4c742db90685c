// The records of a summary (summary.h). The shim writes them and the analyzer reads them from these
// same definitions. Whatever a record names must have come before it.
//
// Fields are stored in the order of fields(). A new one goes at the end, after kAddedLater.
#pragma once

#include <algorithm>

#include "gpumem/format/accounts.h"
#include "gpumem/format/frameworks.h"
#include "gpumem/format/record_codec.h"
#include "gpumem/format/summary.h"

namespace gpumem::format::record {

// Always the first.
struct Process {
  static constexpr RecordType kType = RecordType::process;
  uint64_t pid;
  uint64_t start_time;       // in nanoseconds on the monotonic clock
  uint64_t start_unix_time;  // the same moment
  std::string_view host;
  std::string_view origin;
  std::string_view arguments;                           // with a NUL after each
  uint64_t rank_plus_one;                               // 0 if it has no rank
  std::optional<std::string_view> visible_devices;      // CUDA_VISIBLE_DEVICES
  std::optional<std::string_view> run_visible_devices;  // the same, where the run began

  void fields(auto&& visit) {
    visit(pid, start_time, start_unix_time, host, origin, arguments, rank_plus_one, visible_devices,
          run_visible_devices);
  }
};

// Written at the device's first use. What is unknown is empty or 0.
struct Device {
  static constexpr RecordType kType = RecordType::device;
  Account ordinal;
  std::string_view name;
  Bytes uuid;
  uint64_t capacity;
  uint64_t unlimited_capacity;  // the card's own, if a limit hides it
  uint32_t threads;             // how many it holds at once

  void fields(auto&& visit) {
    visit(ordinal, name, uuid, capacity, kAddedLater, unlimited_capacity, kAddedLater, threads);
  }
};

// A context was made.
struct Context {
  static constexpr RecordType kType = RecordType::context;
  Account device;
  StackId stack;
  ScopeId scope;

  void fields(auto&& visit) { visit(device, stack, kAddedLater, scope); }
};

struct Site {
  static constexpr RecordType kType = RecordType::site;
  Account account;
  Kind kind;
  StackId stack = StackId::none;
  ScopeId scope = ScopeId::none;
  Role role = Role::plain;
  std::optional<Maker> maker = {};

  void fields(auto&& visit) {
    visit(account, kind, kAddedLater, stack, scope, role, kAddedLater, maker);
  }
};

// Kernels count from 0.
struct Kernel {
  static constexpr RecordType kType = RecordType::kernel;
  std::string_view name;

  void fields(auto&& visit) { visit(name); }
};

// Its open bytes are a GuardedWord, in which one thread at a time counts.
struct Launches {
  static constexpr RecordType kType = RecordType::launches;
  uint32_t kernel;
  Account device;

  void fields(auto&& visit) { visit(kernel, device); }
};

// Says why the bytes may be wrong.
struct Problem {
  static constexpr RecordType kType = RecordType::problem;
  std::string_view sentence;

  void fields(auto&& visit) { visit(sentence); }
};

struct Finding {
  static constexpr RecordType kType = RecordType::finding;
  std::string_view kind;  // the name of a FindingKind
  std::string_view sentence;

  void fields(auto&& visit) { visit(kind, sentence); }
};

// A program or a library. They count from 1.
struct Module {
  static constexpr RecordType kType = RecordType::module;
  std::string_view name;
  std::string_view path;
  Bytes build_id;
  // These tell the file if it has no build id, and are 0 otherwise.
  uint64_t size;
  uint64_t changed;  // in nanoseconds

  void fields(auto&& visit) { visit(name, path, build_id, size, changed); }
};

// They count from 0.
struct PythonFrame {
  static constexpr RecordType kType = RecordType::python_frame;
  std::string_view function;
  std::string_view file;
  uint64_t line;  // 0 if it is unknown

  void fields(auto&& visit) { visit(function, file, line); }
};

inline constexpr uint64_t kPythonFrame = uint64_t{1} << 63;

// A record of the type `stack` is a row of these: the native frames, innermost first, and then the
// Python frames, innermost first.
struct Frame {
  uint32_t module;  // 0 for Python, and for code that was made at run time
  uint64_t offset;  // the return address, less the base of the module

  // `is_entry` marks the outermost frame of one native call of the evaluator.
  static Frame python(uint32_t number, bool is_entry) {
    return {0, kPythonFrame | uint64_t{number} << 1 | (is_entry ? 1 : 0)};
  }
  bool is_python() const { return module == 0 && offset >= kPythonFrame; }
  uint64_t python_number() const { return (offset - kPythonFrame) >> 1; }
  bool is_entry() const { return (offset & 1) != 0; }

  void fields(auto&& visit) { visit(module, offset); }
};

// The last stack is a worker's, and this earlier one started its thread or its work.
struct StackStart {
  static constexpr RecordType kType = RecordType::stack_start;
  StackId start;

  void fields(auto&& visit) { visit(start); }
};

// This stack copied from a device to the host after a kernel was launched.
struct ReadBack {
  static constexpr RecordType kType = RecordType::read_back;
  StackId stack;

  void fields(auto&& visit) { visit(stack); }
};

struct Scope {
  static constexpr RecordType kType = RecordType::scope;
  ScopeId parent;
  std::string_view name;
  StepRank rank;
  bool is_inferred;  // the shim made it of PyTorch's work

  void fields(auto&& visit) { visit(parent, name, rank, kAddedLater, is_inferred); }
};

// The scope that --steps counted to its end.
struct Step {
  static constexpr RecordType kType = RecordType::step;
  uint32_t scope_index;  // from 0

  void fields(auto&& visit) { visit(scope_index); }
};

// Another process was alive at a failure of this one's. The open bytes are a GuardedWord: the
// nanoseconds from this process's start to the last such failure. A process that is killed leaves
// no time of its own behind.
struct Sighting {
  static constexpr RecordType kType = RecordType::sighting;
  std::string_view nonce;  // the random part of the other's file name

  void fields(auto&& visit) { visit(nonce); }
};

struct ReportingPool {
  static constexpr RecordType kType = RecordType::pool;
  Account device;
  std::string_view name;  // of a Pool

  void fields(auto&& visit) { visit(device, name); }
};

// Its open bytes are a GuardedWord: the most that may have been in use on the device, between two
// readings of a pool that tells only its totals and shares the device with another.
struct PoolBound {
  static constexpr RecordType kType = RecordType::pool_bound;
  Account device;

  void fields(auto&& visit) { visit(device); }
};

// A pool gave up on a request.
struct PoolFailure {
  static constexpr RecordType kType = RecordType::pool_failure;
  Account device;
  uint64_t size;
  uint64_t events;    // of the process, so far
  uint64_t failures;  // likewise, of the driver
  StackId stack;
  ScopeId scope;

  void fields(auto&& visit) { visit(device, size, events, failures, stack, scope); }
};

// The open bytes of a `latest_pool_failure`. It takes the place of PoolFailure records after the
// first thousand: there is one for refusals, and one for the rest. Two slots take turns in each, so
// one is always whole.
struct LatestPoolFailure {
  static constexpr size_t kFields = 6;
  GuardedWord count;
  GuardedWord turns[2][kFields + 1];  // the failure's fields, and 1 if the driver was not asked

  void store(PoolFailure failure, bool is_refusal) {
    const uint64_t next = count.load().value_or(0) + 1;
    GuardedWord* word = turns[next % 2];
    failure.fields([&](auto... field) {
      static_assert(sizeof...(field) == kFields);
      ((word++)->store(std::min(static_cast<uint64_t>(field), UINT64_MAX >> 8)), ...);
    });
    word->store(is_refusal ? 1 : 0);
    count.store(next);
  }

  // False if it is damaged. The count has to be above 0.
  bool load(PoolFailure& failure, bool& is_refusal) const {
    Encoder words;
    for (const GuardedWord& word : turns[count.load().value_or(0) % 2]) {
      const std::optional<uint64_t> value = word.load();
      if (!value) return false;
      words.number(*value);
    }
    Decoder in(words.bytes());
    failure = decode<PoolFailure>(in);
    get(in, is_refusal);
    return in.ok();
  }
};

// Layers count from 1.
struct Layer {
  static constexpr RecordType kType = RecordType::layer;
  std::string_view class_name;

  void fields(auto&& visit) { visit(class_name); }
};

struct LayerName {
  static constexpr RecordType kType = RecordType::layer_name;
  uint32_t layer_index;  // from 0
  std::string_view dotted_name;

  void fields(auto&& visit) { visit(layer_index, dotted_name); }
};

// The type of the main model's parameters, such as float32.
struct DataType {
  static constexpr RecordType kType = RecordType::data_type;
  std::string_view name;

  void fields(auto&& visit) { visit(name); }
};

// Shapes count from 1.
struct Shape {
  static constexpr RecordType kType = RecordType::shape;
  uint16_t data_type;  // as in data_types.h
  Bytes sizes;         // a number for each dimension

  void fields(auto&& visit) { visit(data_type, sizes); }
};

// A way from a variable of Python's to a tensor. They count from 1.
struct Variable {
  static constexpr RecordType kType = RecordType::variable;
  // As in variables.py.
  enum Mark : uint8_t { kIsInException = 1, kIsInModel = 2 };
  // Four texts with a NUL between each: that way, the part of it that has to be deleted to free the
  // tensor, and the variable's function and file.
  std::string_view texts;
  uint8_t marks;

  void fields(auto&& visit) { visit(texts, marks); }
};

// That line of generated code allocates for a module within the one that runs the code.
struct CompiledLine {
  static constexpr RecordType kType = RecordType::compiled_line;
  std::string_view file;
  uint32_t line;
  std::string_view dotted_name;
  std::string_view class_name;

  void fields(auto&& visit) { visit(file, line, dotted_name, class_name); }
};

// The log has uses.
struct Advised {
  static constexpr RecordType kType = RecordType::advised;

  void fields(auto&& visit) { visit(); }
};

// The process has a KV cache on that device. The open bytes are Words.
struct KvCache {
  static constexpr RecordType kType = RecordType::kv_cache;
  Account device;

  void fields(auto&& visit) { visit(device); }

  struct Figures {
    uint64_t peak;
    uint64_t at_peak;  // within the pool, at the pool's peak
    bool knows_at_peak;
    uint64_t outside_pool;     // at its most
    uint64_t bytes_per_token;  // 0 if that is not known
  };
  struct Words {
    GuardedWord peak;
    GuardedWord at_peak_plus_one;  // 0 if it is not known
    GuardedWord outside_pool;
    GuardedWord bytes_per_token;

    void store(const Figures& figures) {
      peak.store(figures.peak);
      at_peak_plus_one.store(figures.knows_at_peak ? figures.at_peak + 1 : 0);
      outside_pool.store(figures.outside_pool);
      bytes_per_token.store(figures.bytes_per_token);
    }
    // Nothing if they are damaged.
    std::optional<Figures> load() const {
      const auto most = peak.load();
      const auto at_peak = at_peak_plus_one.load();
      const auto outside = outside_pool.load();
      const auto rate = bytes_per_token.load();
      if (!most || !at_peak || !outside || !rate) return std::nullopt;
      return Figures{*most, *at_peak - std::min<uint64_t>(*at_peak, 1), *at_peak > 0, *outside,
                     *rate};
    }
  };
};

}  // namespace gpumem::format::record

#include "analyzer/capture/record_reader.h"

#include "analyzer/base/strings.h"
#include "gpumem/format/records.h"

namespace gpumem::capture {
namespace {

namespace records = format::record;

template <class T>
std::optional<T> unless_zero(T number) {
  return number != 0 ? std::optional(number) : std::nullopt;
}

// Whether it is `none`, or one of those that count from 1.
bool is_among(auto id, const auto& known) { return static_cast<uint32_t>(id) <= known.size(); }

// Each add() gives false if its record makes no sense, and then changes nothing.
class RecordReader {
 public:
  RecordReader(format::Bytes sealed, format::Bytes open, Summary& summary)
      : in_(sealed), open_(open), summary_(summary) {
    if (const auto word = read_at<format::GuardedWord>(open, 0)) open_word_ = word->load();
  }

  // Reads the record as whichever of these has that type. True if none has.
  template <class... Records>
  bool read_as_one_of(format::RecordType type) {
    return ((type != Records::kType || read<Records>()) && ...);
  }

  bool read_stack() {
    StackRecord stack;
    while (in_.remaining() > 0) {
      const auto frame = records::decode<records::Frame>(in_);
      if (!in_.ok() || !is_among(frame.module, summary_.modules)) return false;
      if (!frame.is_python()) {
        stack.native.push_back(frame);
      } else if (frame.python_number() < summary_.python_frames.size()) {
        stack.python.push_back({static_cast<uint32_t>(frame.python_number()), frame.is_entry()});
      } else {
        return false;
      }
    }
    // Stacks are the largest part of a job of many ranks.
    stack.native.shrink_to_fit();
    stack.python.shrink_to_fit();
    return push(summary_.stacks, std::move(stack));
  }

  bool add(const records::PoolFailure& failure, std::optional<bool> is_refusal = {}) {
    if (failure.device >= format::kMaxDevices || !is_among(failure.stack, summary_.stacks) ||
        !is_among(failure.scope, summary_.scopes))
      return false;
    auto& all = summary_.pool_failures;
    const uint64_t earlier = all.empty() ? 0 : all.back().failures;
    return !summary_.devices.contains(failure.device) ||
           push(all, {failure, is_refusal.value_or(failure.failures == earlier)});
  }

 private:
  template <class Record>
  bool read() {
    const auto record = records::decode<Record>(in_);
    return in_.ok() && add(record);
  }

  template <class Item>
  static bool push(std::vector<Item>& items, Item item) {
    items.push_back(std::move(item));
    return true;
  }

  bool add(const records::Process& process) {
    summary_.pid = process.pid;
    summary_.start_time = process.start_time;
    summary_.start_unix_time = process.start_unix_time;
    summary_.host = process.host;
    summary_.origin = process.origin;
    summary_.command = split(process.arguments, '\0');
    if (summary_.command.back().empty()) summary_.command.pop_back();
    if (process.rank_plus_one != 0) summary_.rank = process.rank_plus_one - 1;
    summary_.visible_devices = process.visible_devices;
    summary_.run_visible_devices = process.run_visible_devices;
    return true;
  }

  bool add(const records::Device& record) {
    if (record.ordinal >= format::kMaxDevices) return false;
    DeviceRecord& device = summary_.devices[record.ordinal];
    if (!record.name.empty()) device.name = record.name;
    if (record.uuid.size() == 16) device.uuid = uuid_text(record.uuid.first<16>());
    device.capacity = unless_zero(record.capacity);
    device.unlimited_capacity = unless_zero(record.unlimited_capacity);
    device.threads = record.threads;
    return true;
  }

  bool add(const records::Context& context) {
    return summary_.devices.contains(context.device) && is_among(context.stack, summary_.stacks) &&
           push(summary_.contexts, context);
  }

  bool add(const records::Site& site) {
    if (site.account >= format::kAccounts || !is_among(site.stack, summary_.stacks) ||
        !is_among(site.scope, summary_.scopes))
      return false;
    const format::Account device = format::device_of(site.account);
    if (format::is_device(device) && !summary_.devices.contains(device)) return false;
    summary_.site_kinds.emplace(site.account, site.kind);
    return push(summary_.sites, site);
  }

  bool add(const records::Kernel& kernel) {
    return push(summary_.kernels, std::string(kernel.name));
  }

  bool add(const records::Launches& launches) {
    return open_word_ && launches.kernel < summary_.kernels.size() &&
           summary_.devices.contains(launches.device) &&
           push(summary_.launches, {launches, *open_word_});
  }

  bool add(const records::Problem& problem) {
    return push(summary_.problems, std::string(problem.sentence));
  }

  bool add(const records::Finding& finding) {
    return push(summary_.findings,
                {StoredName<FindingKind>::from_text(finding.kind), std::string(finding.sentence)});
  }

  bool add(const records::Module& module) {
    return push(summary_.modules, {std::string(module.name), std::string(module.path),
                                   hex(module.build_id), module.size, module.changed});
  }

  bool add(const records::PythonFrame& frame) {
    return push(summary_.python_frames, {std::string(frame.function),
                                         std::string(frame.file),
                                         unless_zero(frame.line),
                                         {},
                                         "python"});
  }

  bool add(const records::StackStart& record) {
    if (static_cast<uint32_t>(record.start) >= summary_.stacks.size()) return false;
    summary_.stacks.back().start = record.start;
    return true;
  }

  bool add(const records::ReadBack& record) {
    return is_among(record.stack, summary_.stacks) && push(summary_.read_backs, record.stack);
  }

  bool add(const records::Scope& scope) {
    return is_among(scope.parent, summary_.scopes) &&
           push(summary_.scopes,
                {scope.parent, std::string(scope.name), scope.rank, scope.is_inferred});
  }

  bool add(const records::Step& step) {
    if (step.scope_index >= summary_.scopes.size()) return false;
    summary_.scopes[step.scope_index].rank = format::StepRank::chosen;
    return true;
  }

  bool add(const records::Sighting& sighting) {
    if (!open_word_) return false;
    summary_.sightings[std::string(sighting.nonce)] = summary_.start_time + *open_word_;
    return true;
  }

  bool add(const records::ReportingPool& pool) {
    if (pool.device >= format::kMaxDevices) return false;
    summary_.pools[pool.device].members.insert(StoredName<format::Pool>::from_text(pool.name));
    return true;
  }

  bool add(const records::PoolBound& bound) {
    if (!open_word_ || bound.device >= format::kMaxDevices) return false;
    summary_.pool_bounds[bound.device] = *open_word_;
    return true;
  }

  bool add(const records::Layer& layer) {
    return push(summary_.layers, std::string(layer.class_name));
  }

  bool add(const records::LayerName& name) {
    return name.layer_index < summary_.layers.size() &&
           push(summary_.layer_names, {name.layer_index + 1, std::string(name.dotted_name)});
  }

  bool add(const records::DataType& type) {
    summary_.data_type = type.name;
    return true;
  }

  bool add(const records::Shape& record) {
    ShapeRecord shape{record.data_type, {}};
    format::Decoder in(record.sizes);
    while (in.ok() && in.remaining() > 0) shape.sizes.push_back(in.number());
    return in.ok() && push(summary_.shapes, std::move(shape));
  }

  bool add(const records::Variable& record) {
    const std::vector<std::string> texts = split(record.texts, '\0');
    // The way to a tensor may have a NUL of its own, in an attribute's name.
    return texts.size() >= 4 &&
           push(summary_.variables, {texts[0], texts.end()[-3], texts.end()[-2], texts.back(),
                                     (record.marks & records::Variable::kIsInException) != 0,
                                     (record.marks & records::Variable::kIsInModel) != 0});
  }

  bool add(const records::CompiledLine& record) {
    summary_.compiled_lines[{std::string(record.file), record.line}] = {
        std::string(record.dotted_name), std::string(record.class_name)};
    return true;
  }

  bool add(const records::Advised& /*record*/) { return summary_.has_uses = true; }

  bool add(const records::KvCache& cache) {
    const auto words = read_at<records::KvCache::Words>(open_, 0);
    if (!words || !summary_.devices.contains(cache.device)) return false;
    const auto figures = words->load();
    if (figures) summary_.kv_caches[cache.device] = *figures;
    return figures.has_value();
  }

  format::Decoder in_;
  format::Bytes open_;
  std::optional<uint64_t> open_word_;
  Summary& summary_;
};

}  // namespace

bool read_record(format::RecordType type, format::Bytes sealed, format::Bytes open,
                 Summary& summary) {
  RecordReader reader(sealed, open, summary);
  if (type == format::RecordType::stack) return reader.read_stack();
  return reader.read_as_one_of<
      records::Process, records::Device, records::Context, records::Site, records::Kernel,
      records::Launches, records::Problem, records::Finding, records::Module, records::PythonFrame,
      records::StackStart, records::ReadBack, records::Scope, records::Step, records::Sighting,
      records::ReportingPool, records::PoolBound, records::PoolFailure, records::Layer,
      records::LayerName, records::DataType, records::KvCache, records::Shape, records::Variable,
      records::CompiledLine, records::Advised>(type);
}

bool read_latest_pool_failure(format::Bytes open, Summary& summary) {
  const auto latest = read_at<records::LatestPoolFailure>(open, 0);
  const std::optional<uint64_t> count = latest ? latest->count.load() : std::nullopt;
  if (!latest || !count || count == 0) return count.has_value();
  records::PoolFailure failure{};
  bool is_refusal = false;
  return latest->load(failure, is_refusal) &&
         RecordReader({}, {}, summary).add(failure, is_refusal);
}

}  // namespace gpumem::capture

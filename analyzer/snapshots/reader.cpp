// From a pickle's values to a Snapshot. Keys and actions that it does not know are passed over.
#include <bit>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/snapshots/pickle.h"
#include "analyzer/snapshots/snapshot.h"

namespace gpumem::snapshots {
namespace {

class SnapshotReader {
 public:
  explicit SnapshotReader(const Pickle& pickle)
      : pickle_(pickle), steps_left_(4 * pickle.item_count() + 1000), known_(pickle.containers()) {}

  Snapshot read() {
    // torch.cuda.memory_snapshot() gives only the segments.
    const bool is_bare = pickle_.root().type() == Type::list;
    const Items top = is_bare ? Items() : open(pickle_.root(), Type::dict, "it");
    each(is_bare ? pickle_.root() : need(top, "segments"), "segments",
         [&](Value segment) { read_segment(dict(segment)); });
    for (auto& [number, device] : snapshot_.devices)
      std::ranges::sort(device.segments, {}, &Entry::address);
    uint64_t device = 0;
    each(find(top, "device_traces"), "device_traces", [&](Value trace) {
      each(trace, "", [&](Value entry) { read_entry(dict(entry), device); });
      ++device;
    });
    each(find(top, "external_annotations"), "external_annotations",
         [&](Value annotation) { read_annotation(dict(annotation)); });
    if (const auto settings = find(top, "allocator_settings"))
      read_settings(open(*settings, Type::dict, "allocator_settings"));
    snapshot_.rounding.is_told = find(top, kOwnNotesKey).has_value();
    each(find(top, kOwnNotesKey), kOwnNotesKey, [&](Value note) {
      if (snapshot_.notes.size() < kMostNotes) snapshot_.notes.emplace_back(text(note, "it"));
    });
    return std::move(snapshot_);
  }

  // Where the reading stands, such as device_traces[0][12].
  std::string place() const {
    std::string words;
    for (const auto& [name, index] : route_)
      words += fmt::format("{}{}[{}]", words.empty() || *name == '\0' ? "" : ".", name, index);
    return words;
  }

 private:
  using Type = Pickle::Type;
  using Value = Pickle::Value;
  using Items = std::span<const Value>;

  static constexpr uint64_t kAddresses = uint64_t{1} << capture::SnapshotRecord::kAddressBits;
  static constexpr uint64_t kLargestSize = uint64_t{1} << 48;
  static constexpr uint64_t kLatestTime = uint64_t{1} << 53;
  static constexpr size_t kMostNotes = 100;

  // One list may be referred to from a million places, so the work is held to the file's size.
  Items open(Value value, Type type, std::string_view what) {
    if (value.type() != type)
      throw Error("{} is not a {}", what, type == Type::dict ? "dict" : "list");
    const Items items = pickle_.items(value);
    if (items.size() > steps_left_) throw Error("it refers to the same values over and over");
    steps_left_ -= items.size();
    return items;
  }
  Items dict(Value value) { return open(value, Type::dict, "it"); }

  void each(std::optional<Value> list, const char* name, auto visit) {
    if (!list) return;
    const Items items = open(*list, Type::list, *name != '\0' ? name : "it");
    route_.emplace_back(name, 0);
    for (const Value item : items) {
      visit(item);
      ++route_.back().second;
    }
    route_.pop_back();
  }

  // As in Python, the last of two equal keys counts.
  std::optional<Value> find(Items pairs, std::string_view key) const {
    for (size_t end = pairs.size(); end > 0; end -= 2) {
      if (pickle_.text(pairs[end - 2]) == key) return pairs[end - 1];
    }
    return std::nullopt;
  }
  Value need(Items pairs, std::string_view key) const {
    if (const std::optional<Value> value = find(pairs, key)) return *value;
    throw Error("it has no '{}'", key);
  }

  std::string_view text(Value value, std::string_view what) const {
    if (const auto found = pickle_.text(value)) return *found;
    throw Error("{} is not a string", what);
  }
  std::string_view text(Items pairs, std::string_view key) const {
    return text(need(pairs, key), key);
  }
  uint64_t number(Items pairs, std::string_view key, uint64_t least, uint64_t most) const {
    const int64_t found = pickle_.integer(need(pairs, key)).value_or(-1);
    if (std::cmp_less(found, least) || std::cmp_greater(found, most))
      throw Error("{} is not a whole number from {} to {}", key, least, grouped(most));
    return found;
  }
  uint64_t number_or_zero(Items pairs, std::string_view key, uint64_t most) const {
    return find(pairs, key) ? number(pairs, key, 0, most) : 0;
  }
  // For what no figure depends on.
  int64_t loose_number(Items pairs, std::string_view key) const {
    return pickle_.integer(find(pairs, key).value_or(Value())).value_or(0);
  }

  Device& device(uint64_t number) {
    if (number >= format::kMaxDevices)
      throw Error("gpumem reads no more than {} devices", format::kMaxDevices);
    return snapshot_.devices[number];
  }

  uint32_t stream(Items pairs) {
    return streams_.try_emplace(loose_number(pairs, "stream"), streams_.size()).first->second;
  }

  // PyTorch shares equal frames and lists of them, so each is read once.
  format::StackId stack(Items pairs) {
    const std::optional<Value> frames = find(pairs, "frames");
    if (!frames) return format::StackId::none;
    if (frames->type() != Type::list || known_[frames->index] == 0) {
      numbers_.clear();
      each(frames, "frames", [&](Value frame) { add_frame(frame); });
      known_[frames->index] = 1 + static_cast<uint32_t>(snapshot_.stacks.add_stack(numbers_));
    }
    return format::StackId{known_[frames->index] - 1};
  }

  void add_frame(Value frame) {
    if (frame.type() != Type::dict || known_[frame.index] == 0) {
      const Items pairs = dict(frame);
      const std::optional<uint32_t> number =
          snapshot_.stacks.add_frame(text(pairs, "name"), text(pairs, "filename"),
                                     std::max<int64_t>(loose_number(pairs, "line"), 0));
      known_[frame.index] = number ? 2 + *number : 1;
    }
    if (known_[frame.index] > 1 && numbers_.size() < StackTable::kDeepest)
      numbers_.push_back(known_[frame.index] - 2);
  }

  void read_segment(Items pairs) {
    Device& own = device(number(pairs, "device", 0, INT64_MAX));
    const bool is_mapped = Pickle::boolean(find(pairs, "is_expandable").value_or(Value())) == true;
    Entry segment{is_mapped ? Action::segment_map : Action::segment_alloc, stack(pairs),
                  stream(pairs)};
    read_range(pairs, "address", "total_size", segment);
    uint64_t offset = 0;
    each(need(pairs, "blocks"), "blocks", [&](Value value) {
      const Items block = dict(value);
      const uint64_t size = number(block, "size", 1, kLargestSize);
      if (size > segment.size - offset) throw Error("it ends beyond its segment");
      const uint64_t address = segment.address + std::exchange(offset, offset + size);
      const std::string_view state = text(block, "state");
      if (state == "inactive") return;
      // PyTorch's manual has the second name.
      const bool waits = state == "active_pending_free" || state == "active_awaiting_free";
      if (!waits && state != "active_allocated") throw Error("its state is not one of PyTorch's");
      const uint64_t request = number_or_zero(block, "requested_size", size);
      own.blocks.push_back({waits ? Action::free_requested : Action::alloc, stack(block),
                            segment.stream, 0, address, request != 0 ? request : size, size});
    });
    if (offset != segment.size) throw Error("its blocks do not add up to its total_size");
    own.segments.push_back(segment);
  }

  void read_range(Items pairs, const char* address, const char* size, Entry& entry) const {
    entry.size = number(pairs, size, 1, kLargestSize);
    entry.address = number(pairs, address, 0, kAddresses - entry.size);
  }

  void read_entry(Items pairs, uint64_t device_number) {
    const auto* name = std::ranges::find(kActionNames, text(pairs, "action"));
    if (name == kActionNames.end()) return;
    Entry entry{.action = static_cast<Action>(name - kActionNames.begin()),
                .stream = stream(pairs),
                .time = number_or_zero(pairs, "time_us", kLatestTime)};
    if (entry.action == Action::oom) {
      entry.size = number(pairs, "size", 0, INT64_MAX);
      entry.address = number(pairs, "device_free", 0, kLargestSize);
    } else {
      read_range(pairs, "addr", "size", entry);
      entry.block_size = number_or_zero(pairs, "block_size", kLargestSize);
    }
    // The frames of a free are those of the code that freed, and not of the holder.
    if (entry.action == Action::alloc || entry.action == Action::segment_alloc ||
        entry.action == Action::segment_map || entry.action == Action::oom)
      entry.stack = stack(pairs);
    device(device_number).trace.push_back(entry);
  }

  // One optimizer may wrap another, and the list may begin within a step.
  void read_annotation(Items pairs) {
    if (!text(pairs, "name").starts_with("Optimizer.step#")) return;
    std::vector<Period>& steps = snapshot_.optimizer_steps;
    const uint64_t time = number(pairs, "time_us", 0, kLatestTime);
    if (text(pairs, "stage") == "START") {
      if (open_steps_++ == 0) step_began_ = std::max(time, steps.empty() ? 0 : steps.back().end);
    } else if (open_steps_ > 0) {
      if (--open_steps_ == 0) steps.push_back({step_began_, std::max(time, step_began_)});
    }
  }

  void read_settings(Items pairs) {
    Rounding& rounding = snapshot_.rounding;
    if (const int64_t size = loose_number(pairs, "max_split_size"); size > 0)
      rounding.max_split_size = size;
    const std::optional<Value> divisions = find(pairs, "roundup_power2_divisions");
    const Items sizes =
        divisions ? open(*divisions, Type::dict, "roundup_power2_divisions") : Items();
    for (size_t power = 0; power < rounding.divisions.size(); ++power) {
      rounding.divisions[power] =
          std::bit_floor(number_or_zero(sizes, std::to_string(1 << power), UINT32_MAX));
    }
  }

  const Pickle& pickle_;
  uint64_t steps_left_;
  Snapshot snapshot_;
  std::vector<std::pair<const char*, size_t>> route_;
  // By container, 0 until it has been read. Of a list: 1 more than its stack. Of a frame: 1 if it
  // is left out, and else 2 more than its number.
  std::vector<uint32_t> known_;
  std::u32string numbers_;
  std::map<int64_t, uint32_t> streams_{{0, 0}};
  uint64_t open_steps_ = 0;
  uint64_t step_began_ = 0;
};

}  // namespace

Snapshot read_snapshot(const Path& path) {
  const Pickle pickle(path);
  SnapshotReader reader(pickle);
  try {
    return reader.read();
  } catch (const Error& error) {
    const std::string place = reader.place();
    throw Error("{} is a pickle, but cannot be read as a PyTorch snapshot: {}{}", path.string(),
                place.empty() ? "" : "in " + place + ", ", error.what());
  }
}

}  // namespace gpumem::snapshots

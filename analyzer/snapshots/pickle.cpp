#include "analyzer/snapshots/pickle.h"

#include "analyzer/base/error.h"
#include "analyzer/base/progress.h"
#include "analyzer/base/strings.h"
#include "gpumem/base/files.h"

namespace gpumem::snapshots {

class Pickle::Loader {
 public:
  Loader(const Path& path, Pickle& pickle)
      : path_(path), file_(path.c_str(), O_RDONLY), pickle_(pickle) {
    struct stat status{};
    if (!file_ || fstat(file_.descriptor(), &status) != 0) throw unreadable();
    file_size_ = status.st_size;
    if (file_size_ > kLargestFile) {
      throw Error("{} is larger than {}, the limit for a snapshot; record it with max_entries",
                  path.string(), human_size(kLargestFile));
    }
    keep(pickle_.text_starts_.push(0));
  }

  Value load() {
    for (Opcode code{}; (code = static_cast<Opcode>(number(1))) != Opcode::stop;) execute(code);
    if (stack_.size() != 1 || !marks_.empty()) throw damaged("it does not end with one value");
    return stack_.back();
  }

 private:
  static constexpr uint64_t kLargestFile = uint64_t{8} << 30;

  void execute(Opcode code) {
    switch (code) {
      case Opcode::get1: return recall(number(1));
      case Opcode::get4: return recall(number(4));
      case Opcode::memoize: return remember(memo_.size());
      case Opcode::put1: return remember(number(1));
      case Opcode::put4: return remember(number(4));
      case Opcode::protocol: return check_protocol(number(1));
      case Opcode::frame: return skip(8);
      case Opcode::mark: return keep(marks_.push(stack_.size()));
      case Opcode::pop: return stack_.truncate(last(1));
      case Opcode::pop_mark: return stack_.truncate(take_mark());
      case Opcode::none: return push(Type::other, 0);
      case Opcode::yes: return push(Type::boolean, 1);
      case Opcode::no: return push(Type::boolean, 0);
      case Opcode::real: return push_other(8);
      case Opcode::bytes1: return push_other(number(1));
      case Opcode::bytes4: return push_other(number(4));
      case Opcode::bytes8: return push_other(number(8));
      case Opcode::int1: return push(Type::small_integer, number(1));
      case Opcode::int2: return push(Type::small_integer, number(2));
      case Opcode::int4: return push_integer(4);
      case Opcode::long1: return push_integer(number(1));
      case Opcode::long4: return push_integer(number(4));
      case Opcode::text1: return push_text(number(1));
      case Opcode::text4: return push_text(number(4));
      case Opcode::text8: return push_text(number(8));
      case Opcode::empty_dict: return push_container(Type::dict, stack_.size());
      case Opcode::empty_list:
      case Opcode::empty_tuple: return push_container(Type::list, stack_.size());
      case Opcode::tuple1: return push_container(Type::list, last(1));
      case Opcode::tuple2: return push_container(Type::list, last(2));
      case Opcode::tuple3: return push_container(Type::list, last(3));
      case Opcode::tuple: return push_container(Type::list, take_mark());
      case Opcode::append: return extend(Type::list, last(1));
      case Opcode::appends: return extend(Type::list, take_mark());
      case Opcode::set_item: return extend(Type::dict, last(2));
      case Opcode::set_items: return extend(Type::dict, take_mark());
      default: refuse(static_cast<char>(code));
    }
  }

  [[noreturn]] void refuse(char code) const {
    // Those that import a name, call it, or look it up outside the file.
    if (std::string_view("cibRoPQ\x81\x82\x83\x84\x92\x93").find(code) != std::string_view::npos) {
      throw Error(
          "{} is no PyTorch snapshot: at byte {} it asks for Python code to be run, which a "
          "snapshot never does. Nothing was run; do not load it in Python unless you trust it",
          path_.string(), offset() - 1);
    }
    throw damaged(
        fmt::format("no snapshot has the instruction {:#04x}", static_cast<uint8_t>(code)));
  }

  void check_protocol(uint64_t version) const {
    if (version < 2 || version > 5)
      throw Error("{} has pickle protocol {}, and gpumem reads 2 to 5", path_.string(), version);
  }

  void push(Type type, uint64_t index) {
    if (index >= Value::kIndexes) throw too_many_values();
    keep(stack_.push({static_cast<uint8_t>(type), static_cast<uint32_t>(index)}));
  }

  void push_other(uint64_t length) {
    skip(length);
    push(Type::other, 0);
  }

  // In two's complement.
  void push_integer(uint64_t length) {
    if (length > 8) return push_other(length);
    const uint64_t unused = (64 - 8 * length) % 64;
    const int64_t value = static_cast<int64_t>(number(length) << unused) >> unused;
    if (value >= 0 && value < Value::kIndexes) return push(Type::small_integer, value);
    push(Type::integer, pickle_.integers_.size());
    keep(pickle_.integers_.push(value));
  }

  void push_text(uint64_t length) {
    const size_t kept = std::min<uint64_t>(length, kLongestText);
    push(Type::text, pickle_.text_starts_.size() - 1);
    keep(pickle_.characters_.append({take(kept), kept}) &&
         pickle_.text_starts_.push(pickle_.characters_.size()));
    skip(length - kept);
  }

  void push_container(Type type, size_t first) {
    const size_t index = pickle_.containers_.size();
    keep(pickle_.containers_.push({}));
    move_into(pickle_.containers_.back(), first);
    push(type, index);
  }

  void extend(Type type, size_t first) {
    if (first == floor() || stack_[first - 1].type() != type)
      throw damaged("items are added to what cannot hold them");
    if (type == Type::dict && (stack_.size() - first) % 2 != 0) throw damaged("a key has no value");
    move_into(pickle_.containers_[stack_[first - 1].index], first);
  }

  // The values from that place on the stack up.
  void move_into(Container& container, size_t first) {
    const std::span<const Value> added(stack_.begin() + first, stack_.end());
    Vec<Value>& items = pickle_.items_;
    pickle_.item_count_ += added.size();
    if (pickle_.item_count_ >= UINT32_MAX) throw too_many_values();
    if (container.count == 0) {
      container = {static_cast<uint32_t>(items.size()), static_cast<uint32_t>(added.size())};
      keep(items.append(added));
    } else {
      if (container.count != Container::kGrown) {
        const Value* old = &items[container.first];
        pickle_.grown_.emplace_back(old, old + container.count);
        container = {static_cast<uint32_t>(pickle_.grown_.size() - 1), Container::kGrown};
      }
      std::vector<Value>& grown = pickle_.grown_[container.first];
      grown.insert(grown.end(), added.begin(), added.end());
    }
    stack_.truncate(first);
  }

  size_t floor() { return marks_.empty() ? 0 : marks_.back(); }

  // Where so many values begin, at the top of the stack.
  size_t last(size_t count) {
    if (stack_.size() - floor() < count) throw damaged("an instruction lacks its values");
    return stack_.size() - count;
  }

  size_t take_mark() {
    if (marks_.empty()) throw damaged("a row of values ends that never began");
    const size_t mark = marks_.back();
    marks_.truncate(marks_.size() - 1);
    return mark;
  }

  // Python numbers its notes in order, so a far number could only be meant to take memory.
  void remember(uint64_t number) {
    const Value value = stack_[last(1)];
    if (number > memo_.size()) throw damaged("its values are not numbered in order");
    if (number == memo_.size()) keep(memo_.push(value));
    memo_[number] = value;
  }

  void recall(uint64_t number) {
    if (number >= memo_.size()) throw damaged("it refers to a value that it does not have");
    keep(stack_.push(memo_[number]));
  }

  uint64_t number(size_t length) {
    uint64_t value = 0;
    std::memcpy(&value, take(length), length);
    return value;
  }

  const char* take(size_t length) {
    while (end_ - next_ < length) refill();
    return buffer_.data() + std::exchange(next_, next_ + length);
  }

  void skip(uint64_t length) {
    for (size_t part = 0; length > 0; length -= part)
      take(part = std::min<uint64_t>(length, kLongestText));
  }

  [[gnu::noinline]] void refill() {
    check_memory();
    progress_.show(offset(), std::max(file_size_, offset() + 1));
    std::memmove(buffer_.data(), buffer_.data() + next_, end_ - next_);
    passed_ += next_;
    end_ -= std::exchange(next_, 0);
    const ssize_t count = read(file_.descriptor(), buffer_.data() + end_, buffer_.size() - end_);
    if (count < 0 && errno != EINTR) throw unreadable();
    if (count == 0) {
      throw Error("{} is cut short: it ends in the middle of its pickle, after {} bytes",
                  path_.string(), grouped(passed_ + end_));
    }
    end_ += std::max<ssize_t>(count, 0);
  }

  // The values of a snapshot take up to three times the room that they have in its file.
  void check_memory() const {
    const uint64_t taken =
        sizeof(Value) * (stack_.size() + memo_.size() + pickle_.item_count_) +
        sizeof(uint64_t) * (marks_.size() + pickle_.containers_.size() + pickle_.integers_.size() +
                            pickle_.text_starts_.size() + 8 * pickle_.grown_.size());
    if (taken > 4 * offset() + (32 << 20)) throw too_many_values();
  }

  static void keep(bool was_stored) {
    if (!was_stored) throw std::bad_alloc();
  }
  uint64_t offset() const { return passed_ + next_; }
  Error unreadable() const { return Error("cannot read {}: {}", path_.string(), errno_text()); }
  Error damaged(const std::string& why) const {
    return Error("{} is damaged, or is no PyTorch snapshot: before byte {}, {}", path_.string(),
                 offset(), why);
  }
  Error too_many_values() const { return damaged("it has more values than any snapshot would"); }

  const Path& path_;
  const File file_;
  Pickle& pickle_;
  Progress progress_{"reading the snapshot"};
  uint64_t file_size_ = 0;
  std::vector<char> buffer_ = std::vector<char>(size_t{1} << 18);
  uint64_t passed_ = 0;  // the bytes before those in the buffer
  size_t next_ = 0;
  size_t end_ = 0;
  Vec<Value> stack_;
  Vec<size_t> marks_;
  Vec<Value> memo_;
};

Pickle::Pickle(const Path& path) { root_ = Loader(path, *this).load(); }

std::optional<bool> Pickle::boolean(Value value) {
  return value.type() == Type::boolean ? std::optional(value.index != 0) : std::nullopt;
}

std::optional<int64_t> Pickle::integer(Value value) const {
  if (value.type() == Type::small_integer) return int64_t{value.index};
  return value.type() == Type::integer ? std::optional(integers_[value.index]) : std::nullopt;
}

std::span<const Pickle::Value> Pickle::items(Value container) const {
  const auto [first, count] = containers_[container.index];
  if (count == Container::kGrown) return grown_[first];
  return {items_.data() + first, count};
}

}  // namespace gpumem::snapshots

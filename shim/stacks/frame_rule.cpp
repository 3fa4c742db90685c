#include "shim/stacks/frame_rule.h"

#include <sys/auxv.h>

#include <limits>
#include <optional>

#include "shim/loader/loaded_object.h"

namespace gpumem::shim {
namespace {

using processor::kFramePointer;
using processor::kReturnAddress;
using processor::kStackPointer;

// The encodings of pointers that linkers use.
constexpr uint8_t kUnsigned4 = 0x03;
constexpr uint8_t kSigned4 = 0x0b;
constexpr uint8_t kFromItself = 0x10;
constexpr uint8_t kFromTable = 0x30;

// It trusts the module's tables, as the C++ runtime does.
struct Reader {
  const uint8_t* next;

  template <class T>
  T fixed() {
    T value;
    std::memcpy(&value, next, sizeof value);
    next += sizeof value;
    return value;
  }
  uint64_t number(bool is_signed = false) {
    uint64_t value = 0;
    for (int shift = 0; shift < 63; shift += 7) {
      const uint8_t byte = *next++;
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte >= 0x80) continue;
      return is_signed && byte >= 0x40 && shift < 57 ? value | UINT64_MAX << (shift + 7) : value;
    }
    return value;
  }
  int64_t signed_number() { return static_cast<int64_t>(number(true)); }
  void skip_block() {
    const uint64_t size = number();
    next += size;
  }
};

struct Saved {
  enum class How : uint8_t { unchanged, at_offset, undefined, otherwise };
  How how = How::unchanged;
  int64_t offset = 0;
};

struct Row {
  uint64_t base = UINT64_MAX;  // a register, unless it is an expression
  int64_t offset = 0;
  Saved frame_pointer;
  Saved return_address;
};

// What the instructions' distances are multiples of. On AArch64, GCC and Clang differ in both.
struct Factors {
  uint64_t code;
  int64_t data;
};

// Runs call frame instructions, up to the row of one address.
class RowFinder {
 public:
  RowFinder(Factors factors, uintptr_t start, uintptr_t wanted)
      : factors_(factors), location_(start), wanted_(wanted) {}

  // False at an instruction that it does not know.
  bool run(Reader in, const uint8_t* end) {
    while (in.next < end && location_ <= wanted_) {
      if (!step(in)) return false;
    }
    return true;
  }
  void begin_function() { initial_ = row_; }
  const Row& row() const { return row_; }

 private:
  void advance(uint64_t distance) { location_ += distance * factors_.code; }
  void save(uint64_t number, Saved saved) {
    if (number == kFramePointer) row_.frame_pointer = saved;
    if (number == kReturnAddress) row_.return_address = saved;
    if (number == kStackPointer) row_.base = UINT64_MAX;
  }
  void save_at(uint64_t number, Reader& in, bool is_signed) {
    save(number,
         {Saved::How::at_offset, static_cast<int64_t>(in.number(is_signed)) * factors_.data});
  }
  void restore(uint64_t number) {
    save(number, number == kFramePointer ? initial_.frame_pointer : initial_.return_address);
  }

  bool step(Reader& in) {
    const auto code = in.fixed<uint8_t>();
    if (code >> 6 == 1) advance(code & 0x3f);
    if (code >> 6 == 2) save_at(code & 0x3f, in, false);
    if (code >> 6 == 3) restore(code & 0x3f);
    if (code >> 6 != 0) return true;
    switch (code) {
      case 0x00:         // nop
      case 0x2d: break;  // AARCH64_negate_ra_state: the walker takes off any signature
      case 0x02: advance(in.fixed<uint8_t>()); break;
      case 0x03: advance(in.fixed<uint16_t>()); break;
      case 0x04: advance(in.fixed<uint32_t>()); break;
      case 0x05:  // offset_extended
      case 0x11: save_at(in.number(), in, code == 0x11); break;
      case 0x06: restore(in.number()); break;
      case 0x07: save(in.number(), {Saved::How::undefined}); break;
      case 0x08: save(in.number(), {}); break;
      case 0x09:  // register
        save(in.number(), {Saved::How::otherwise});
        in.number();
        break;
      case 0x0a:  // remember_state
        if (depth_ == std::size(remembered_)) return false;
        remembered_[depth_++] = row_;
        break;
      case 0x0b:  // restore_state
        if (depth_ == 0) return false;
        row_ = remembered_[--depth_];
        break;
      case 0x0c: row_.base = in.number(); [[fallthrough]];  // def_cfa
      case 0x0e: row_.offset = static_cast<int64_t>(in.number()); break;
      case 0x0d: row_.base = in.number(); break;
      case 0x12: row_.base = in.number(); [[fallthrough]];  // def_cfa_sf
      case 0x13: row_.offset = in.signed_number() * factors_.data; break;
      case 0x0f:  // def_cfa_expression
        row_.base = UINT64_MAX;
        in.skip_block();
        break;
      case 0x10:  // expression
      case 0x16:
        save(in.number(), {Saved::How::otherwise});
        in.skip_block();
        break;
      case 0x2e: in.number(); break;  // GNU_args_size
      default: return false;
    }
    return true;
  }

  Factors factors_;
  uintptr_t location_;
  uintptr_t wanted_;
  Row row_;
  Row initial_;
  Row remembered_[4];
  size_t depth_ = 0;
};

// The entry of the last function that begins at or before the address, or null.
const uint8_t* find_entry(const uint8_t* index, uintptr_t address) {
  struct Header {
    uint8_t version, section_encoding, count_encoding, table_encoding;
    int32_t section;
    uint32_t count;
  };
  struct Line {
    int32_t function, entry;
  };
  const auto header = Reader{index}.fixed<Header>();
  if (header.version != 1 || (header.section_encoding & 0xf) != kSigned4 ||
      header.count_encoding != kUnsigned4 || header.table_encoding != (kFromTable | kSigned4))
    return nullptr;
  const std::span lines(reinterpret_cast<const Line*>(index + sizeof header), header.count);
  const auto offset = static_cast<int64_t>(address - reinterpret_cast<uintptr_t>(index));
  const auto after =
      std::ranges::upper_bound(lines, offset, {}, [](Line line) { return int64_t{line.function}; });
  return after == lines.begin() ? nullptr : index + after[-1].entry;
}

// Leaves the reader at the common entry's instructions. Nothing unless it is an ordinary one.
std::optional<Factors> read_common_entry(Reader& in) {
  const auto version = in.fixed<uint8_t>();
  std::string_view extras(reinterpret_cast<const char*>(in.next));
  in.next += extras.size() + 1;
  if (extras.ends_with('B')) extras.remove_suffix(1);  // it signs with AArch64's second key
  if ((version != 1 && version != 3) || !extras.starts_with('z') || !extras.ends_with('R') ||
      extras.find_first_not_of("zPLR") != extras.npos)
    return std::nullopt;
  const Factors factors{in.number(), in.signed_number()};
  if (in.number() != kReturnAddress) return std::nullopt;
  in.skip_block();
  return in.next[-1] == (kFromItself | kSigned4) ? std::optional(factors) : std::nullopt;
}

std::optional<Row> find_row(const uint8_t* entry, uintptr_t address) {
  Reader own{entry};
  const auto length = own.fixed<uint32_t>();
  if (length == UINT32_MAX) return std::nullopt;
  Reader common{entry + 4 - own.fixed<uint32_t>()};
  const auto common_length = common.fixed<uint32_t>();
  const uint8_t* common_end = common.next + common_length;
  const auto factors = common.fixed<uint32_t>() == 0 ? read_common_entry(common) : std::nullopt;
  if (!factors) return std::nullopt;

  const uintptr_t start = reinterpret_cast<uintptr_t>(entry + 8) + own.fixed<int32_t>();
  if (address - start >= own.fixed<uint32_t>()) return std::nullopt;
  own.skip_block();
  RowFinder finder(*factors, start, address);
  if (!finder.run(common, common_end)) return std::nullopt;
  finder.begin_function();
  return finder.run(own, entry + 4 + length) ? std::optional(finder.row()) : std::nullopt;
}

}  // namespace

FrameRule frame_rule(uintptr_t return_address) {
  using How = Saved::How;
  // A call that never returns may be the last instruction of its function.
  const uintptr_t call = return_address - 1;
  const uint8_t* index = object_at(reinterpret_cast<void*>(call)).frame_index();
  const uint8_t* entry = index != nullptr ? find_entry(index, call) : nullptr;
  const std::optional<Row> row = entry != nullptr ? find_row(entry, call) : std::nullopt;
  // On AArch64, _start has no rule in a program that was linked with an old glibc.
  constexpr uintptr_t kStartSize = 64;
  if (row ? row->return_address.how == How::undefined : call - getauxval(AT_ENTRY) < kStartSize)
    return {.kind = FrameRule::Kind::outermost};
  if (!row) return {};

  const auto in_words = [](int64_t bytes, int64_t most) {
    return bytes > 0 && bytes % 8 == 0 && bytes / 8 <= most;
  };
  // 0 unless it lies within the frame.
  const auto depth_of = [&](const Saved& saved) {
    using processor::SavedDepth;
    const bool fits = saved.how == How::at_offset && -saved.offset <= row->offset &&
                      in_words(-saved.offset, std::numeric_limits<SavedDepth>::max());
    return static_cast<SavedDepth>(fits ? -saved.offset / 8 : 0);
  };
  FrameRule rule{static_cast<uint16_t>(row->offset / 8), depth_of(row->frame_pointer),
                 row->base == kStackPointer ? FrameRule::Kind::from_stack_pointer
                                            : FrameRule::Kind::from_frame_pointer};
#if !defined(__x86_64__)
  rule.return_address_words = std::max<uint16_t>(depth_of(row->return_address), 1);
#endif
  const bool is_ordinary =
      (row->base == kStackPointer || row->base == kFramePointer) &&
      in_words(row->offset, UINT16_MAX) &&
      depth_of(row->return_address) == rule.return_address_words &&
      (row->frame_pointer.how == How::unchanged || rule.frame_pointer_words != 0);
  return is_ordinary ? rule : FrameRule();
}

}  // namespace gpumem::shim

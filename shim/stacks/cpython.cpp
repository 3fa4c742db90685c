#include "shim/stacks/cpython.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#include "gpumem/base/printable.h"
#include "shim/base/guest.h"
#include "shim/loader/foreign.h"
#include "shim/stacks/code_deaths.h"

namespace gpumem::shim {

// Offsets in CPython's structs, for 64-bit builds with a GIL. -1 where a version has no such field.
struct CPython::Layout {
  int minor;
  int frame_in_thread, frame_in_cframe;
  int previous, code, position, owner, is_entry;
  int file, name, first_line, line_table, first_traceable, code_size;
  int ascii_data, wide_data;
  int locals;
};

namespace {

// clang-format off
constexpr CPython::Layout kLayouts[] = {
    //   thread   frame                   code                           str      locals
    { 9, 24, -1,  24, 32, 104, -1, -1,    104, 112, 40, 120,  -1, 176,   48, 72,  360},
    {10, 24, -1,  24, 32,  96, -1, -1,    104, 112, 40, 120,  -1, 176,   48, 72,  352},
    {11, 56,  8,  48, 32,  56, 69, 68,    112, 128, 72, 136, 168, 184,   48, 72,   72},
    {12, 56,  0,   8,  0,  56, 70, -1,    112, 128, 68, 136, 176, 192,   40, 56,   72},
    {13, 72, -1,   8,  0,  56, 70, -1,    112, 128, 68, 136, 184, 200,   40, 56,   72},
    {14, 72, -1,   8,  0,  56, 74, -1,    112, 128, 68, 136, 192, 208,   40, 56,   80},
};
// clang-format on

// The same in every version.
constexpr int kObjectType = 8;
constexpr int kObjectLength = 16;
constexpr int kBytesData = 32;
constexpr int kStrState = 32;
constexpr int kTypeName = 24;
constexpr int kTypeBasicSize = 32;
constexpr char kOwnedByGenerator = 1;
constexpr char kOwnedByEvaluator = 3;  // or more

constinit std::atomic<const CPython*> found_interpreter = nullptr;

const char* pointer(const char* object, int offset) { return field<const char*>(object, offset); }

void* symbol(const char* name) { return real_dlsym()(RTLD_DEFAULT, name); }

// As PY_VERSION_HEX. Before 3.11 there is only the text.
unsigned long version_of(const char* (*text)()) {
  if (const void* number = symbol("Py_Version")) return *static_cast<const unsigned long*>(number);
  char* rest = nullptr;
  const unsigned long major = std::strtoul(text(), &rest, 10);
  return major << 24 | (*rest == '.' ? std::strtoul(rest + 1, nullptr, 10) : 0) << 16 | 0xf0;
}

// One for each version, whose offsets are then constants.
template <size_t version>
[[gnu::flatten]] void walk_from(const char* thread, const char* code_type,
                                Vec<PythonFrame>& frames) {
  constexpr CPython::Layout at = kLayouts[version];
  const char* frame = pointer(thread, at.frame_in_thread);
  if (frame != nullptr && at.frame_in_cframe >= 0) frame = pointer(frame, at.frame_in_cframe);

  for (; frame != nullptr && frames.size() < CPython::kDeepest;
       frame = pointer(frame, at.previous)) {
    const char owner = at.owner >= 0 ? frame[at.owner] : kOwnedByGenerator;
    // From 3.14 on, the low bits are tags.
    const auto* code =
        reinterpret_cast<const char*>(field<uintptr_t>(frame, at.code) & ~uintptr_t{7});
    if (owner < kOwnedByEvaluator && code != nullptr && pointer(code, kObjectType) == code_type) {
      const ptrdiff_t offset =
          at.minor >= 11 ? pointer(frame, at.position) - (code + at.code_size)
                         : ptrdiff_t{field<int>(frame, at.position)} * (at.minor == 10 ? 2 : 1);
      // Python's own tracebacks leave out a frame that has not begun.
      const bool begun = owner == kOwnedByGenerator ||
                         offset >= ptrdiff_t{2} * field<int>(code, at.first_traceable);
      if (begun &&
          !frames.push({code, static_cast<uint32_t>(std::max<ptrdiff_t>(offset, 0)), false, frame}))
        return;
    }
    const bool is_entry = at.minor < 11 || owner >= kOwnedByEvaluator ||
                          (at.is_entry >= 0 && frame[at.is_entry] != 0);
    if (is_entry && !frames.empty()) frames.back().is_entry = true;
  }
}

template <size_t... version>
auto* choose_walk(size_t wanted, std::index_sequence<version...> /*versions*/) {
  return std::array{walk_from<version>...}[wanted];
}

}  // namespace

bool PythonText::append_utf8(Vec<char>& out) const {
  bool stored = true;
  for (size_t index = 0; index < bytes.size(); index += width) {
    uint32_t code = 0;
    std::memcpy(&code, bytes.data() + index, width);
    // How Python keeps a byte of a file's name that is not UTF-8.
    if (code >= 0xdc80 && code <= 0xdcff) {
      stored &= out.push(static_cast<char>(code));
    } else {
      put_utf8(code, [&](char byte) { stored &= out.push(byte); });
    }
  }
  return stored;
}

const CPython* CPython::find() {
  static constinit std::atomic<bool> looked = false;
  // Threads that race here each make their own, rather than wait for one that needs the loader.
  if (!looked.load(std::memory_order_acquire)) {
    const KeepThreadState keep_thread_state;
    const char* (*version_text)() = nullptr;
    if (auto* python = bind_symbol(version_text, "Py_GetVersion") ? create<CPython>() : nullptr) {
      python->choose_layout(version_of(version_text));
      found_interpreter = python;
    }
    dlerror();
    looked.store(true, std::memory_order_release);
  }
  return found_interpreter.load(std::memory_order_acquire);
}

const CPython* CPython::find_early() {
  static constinit std::atomic<bool> asked = false;
  if (!asked.exchange(true)) {
    const KeepThreadState keep_thread_state;
    if (symbol("Py_GetVersion") != nullptr) return find();
    dlerror();
  }
  return found_interpreter.load(std::memory_order_acquire);
}

void CPython::choose_layout(unsigned long version) {
  const int minor = static_cast<int>(version >> 16 & 0xff);
  const Layout* layout = std::ranges::find(kLayouts, minor, &Layout::minor);
  void* code_type = symbol("PyCode_Type");
  code_type_ = static_cast<const char*>(code_type);
  const char* kind = "";
  if (symbol("_Py_MergeZeroLocalRefcount") != nullptr) {
    kind = "a free-threaded build of ";
  } else if ((version & 0xf0) < 0xc0) {
    kind = "a preview of ";
  } else if (version >> 24 == 3 && layout != std::end(kLayouts)) {
    kind = "an unusual build of ";
    if (code_type_ != nullptr &&
        field<ptrdiff_t>(code_type_, kTypeBasicSize) == layout->code_size &&
        bind_symbol(is_initialized_, "Py_IsInitialized") &&
        bind_symbol(line_at_, "PyCode_Addr2Line") &&
        bind_symbol(is_finalizing_, minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing") &&
        bind_symbol(thread_state_, "PyGILState_GetThisThreadState")) {
      layout_ = layout;
      walk_from_ = choose_walk(layout - kLayouts, std::make_index_sequence<std::size(kLayouts)>());
      count_code_deaths(code_type);
      return;
    }
  }
  std::snprintf(
      obstacle_, sizeof obstacle_,
      "its stacks have no Python frames: it runs %sPython %lu.%d, and gpumem knows 3.9 to 3.14",
      kind, version >> 24 & 0xff, minor);
}

void CPython::walk(Vec<PythonFrame>& frames) const {
  frames.truncate(0);
  if (layout_ == nullptr || !is_running()) return;
  if (const char* thread = thread_state_()) walk_from_(thread, code_type_, frames);
}

PythonText CPython::text(const char* object) const {
  const auto state = field<uint8_t>(object, kStrState);
  const unsigned width = state >> 2 & 7;
  const bool compact = (state & 0x20) != 0;
  const char* data = compact
                         ? object + ((state & 0x40) != 0 ? layout_->ascii_data : layout_->wide_data)
                         : pointer(object, layout_->wide_data);
  if (data == nullptr || width == 0 || width > 4) return {{}, 1};
  return {{data, field<size_t>(object, kObjectLength) * width}, width};
}

PythonText CPython::name(const char* code) const { return text(pointer(code, layout_->name)); }

bool CPython::is_named(const PythonFrame& frame, std::string_view wanted) const {
  std::string_view bytes = name(frame.code).bytes;
  bytes.remove_prefix(bytes.rfind('.') + 1);
  return bytes == wanted;
}

bool CPython::is_starting_thread() const {
  Vec<PythonFrame> frames;
  walk(frames);
  if (frames.empty() || !is_named(frames[0], "start")) return false;
  Vec<char> file;
  return describe(frames[0].code).file.append_utf8(file) &&
         std::string_view(file.data(), file.size()).ends_with("threading.py");
}

PythonCode CPython::describe(const char* code) const {
  const char* table = pointer(code, layout_->line_table);
  return {{code + layout_->first_line, sizeof(int)},
          text(pointer(code, layout_->file)),
          name(code),
          {table + kBytesData, field<size_t>(table, kObjectLength)}};
}

const char* CPython::locals(const PythonFrame& frame) const {
  return frame.frame + layout_->locals;
}

const char* CPython::argument(const PythonFrame& frame, int index) const {
  return reinterpret_cast<const char*>(field<uintptr_t>(frame.frame, layout_->locals + 8 * index) &
                                       ~uintptr_t{7});
}

const char* CPython::type_of(const char* object) { return pointer(object, kObjectType); }

std::string_view CPython::name_of_type(const char* type) { return pointer(type, kTypeName); }

uint32_t CPython::line(const PythonFrame& frame) const {
  return std::max(line_at_(frame.code, static_cast<int>(frame.offset)), 0);
}

}  // namespace gpumem::shim

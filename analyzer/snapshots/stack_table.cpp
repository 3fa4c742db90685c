#include "analyzer/snapshots/stack_table.h"

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/report/frames.h"

namespace gpumem::snapshots {
namespace {

bool is_cpp_name(std::string_view name) { return name.find_first_of("(:") != name.npos; }

// A snapshot does not say, and a script's name need not end in .py.
bool is_python_frame(std::string_view name, std::string_view file, uint64_t line) {
  return file.ends_with(".py") || file.starts_with('<') ||
         (line > 0 && !is_cpp_name(name) && !Path(file).has_extension());
}

// The interpreter and the C library are written in C. Where they are stripped, PyTorch gives their
// frames the nearest name that is exported, which is some other function's.
bool is_c_frame(std::string_view name, std::string_view file, uint64_t line) {
  return !is_cpp_name(name) &&
         (line == 0 || file.ends_with(".c") || file.ends_with(".h") || file.ends_with(".S"));
}

bool takes_the_stack(std::string_view name) {
  return name.starts_with("torch::unwind::") || name.starts_with("torch::CapturedTraceback::") ||
         name.starts_with("torch::cuda::(anonymous namespace)::gather");
}

// A snapshot names no library, and the report tells a framework's frames by theirs.
std::optional<std::string> library_by_namespace(std::string_view name) {
  const std::string plain = report::short_name(name);
  if (plain.starts_with("c10::")) return "libc10";
  for (const char* start : {"at::", "torch::", "c10d::", "pybind11::"}) {
    if (plain.starts_with(start)) return "libtorch";
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint32_t> StackTable::add_frame(std::string_view name, std::string_view file,
                                              uint64_t line) {
  const bool is_python = is_python_frame(name, file, line);
  if (!is_python && (is_c_frame(name, file, line) || takes_the_stack(name))) return std::nullopt;
  report::Frame frame{std::string(name), {}, {}, {}};
  // Without a line, a native frame's file is only the unit that it was compiled in.
  if (is_python || line > 0) frame.file = file;
  if (line > 0) frame.line = line;
  if (is_python) frame.language = "python";
  if (!is_python) frame.library = library_by_namespace(name);
  return number_of(std::move(frame));
}

uint32_t StackTable::number_of(report::Frame frame) {
  const auto [entry, is_new] = frame_numbers_.try_emplace(frame, frames_.size());
  if (is_new) frames_.push_back(std::move(frame));
  return entry->second;
}

format::StackId StackTable::add_stack(const std::u32string& numbers) {
  constexpr uint64_t kMostBytes = uint64_t{2} << 30;
  if (numbers.empty()) return format::StackId::none;
  format::StackId& id = stack_numbers_[numbers];
  if (id != format::StackId::none) return id;
  capture::StackRecord& stack = stacks_.emplace_back();
  bool is_in_backward_pass = false;
  for (const uint32_t number : numbers) {
    const report::Frame& frame = frames_[number];
    stack.python.push_back({number, false});
    is_in_backward_pass |= frame.function.starts_with("torch::autograd::Engine::");
    bytes_ += sizeof frame + frame.function.size() + (frame.file ? frame.file->size() : 0);
  }
  if (bytes_ > kMostBytes)
    throw Error("its distinct stacks come to more than {}", human_size(kMostBytes));
  in_backward_pass_.push_back(is_in_backward_pass);
  return id = static_cast<format::StackId>(stacks_.size());
}

format::StackId StackTable::add_label(const std::string& label) {
  return add_stack({static_cast<char32_t>(number_of({label, {}, {}, {}}))});
}

void StackTable::move_into(capture::Summary& summary) {
  summary.python_frames = std::move(frames_);
  summary.stacks = std::move(stacks_);
}

}  // namespace gpumem::snapshots

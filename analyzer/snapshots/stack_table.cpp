#include "analyzer/snapshots/stack_table.h"

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "analyzer/report/frames.h"

namespace gpumem::snapshots {
namespace {

bool is_cpp_name(std::string_view name) { return name.find_first_of("(:") != name.npos; }

// A snapshot does not say, and a script's name need not end in .py.
bool is_python_frame(std::string_view name, std::string_view file, uint64_t line) {
  const Path own = Path(file).filename();
  return file.ends_with(".py") || file.starts_with('<') ||
         (line > 0 && !is_cpp_name(name) && !own.has_extension() &&
          !own.string().starts_with("python"));
}

// The standard library's headers have no extension.
bool is_cpp_source(std::string_view file) {
  constexpr std::string_view kEndings[] = {".cpp", ".cc", ".cxx", ".cu", ".cuh", ".hpp", ".tcc"};
  return std::ranges::any_of(kEndings, [&](auto ending) { return file.ends_with(ending); }) ||
         file.find("/include/c++/") != file.npos;
}

bool takes_the_stack(std::string_view name) {
  return name.starts_with("torch::unwind::") || name.starts_with("torch::CapturedTraceback::") ||
         name.starts_with("torch::cuda::(anonymous namespace)::gather");
}

// The report tells a framework's frames by their library. Newer versions of PyTorch name that in
// place of a source file that they do not know, and give an offset for the line.
std::optional<std::string> library_of(std::string_view name, std::string_view file) {
  if (file.ends_with(".so") || file.find(".so.") != file.npos)
    return Path(file).filename().string();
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
  const std::optional<uint64_t> known_line = line > 0 ? std::optional(line) : std::nullopt;
  if (is_python_frame(name, file, line))
    return number_of({std::string(name), std::string(file), known_line, {}, "python"});
  // Without a line, the file is only the unit that it was compiled in.
  const bool has_source =
      line > 0 && (is_cpp_source(file) || (is_cpp_name(name) && file.ends_with(".h")));
  // The interpreter and the C library are written in C. Where they are stripped, PyTorch gives
  // their frames the nearest name that is exported, which is some other function's.
  if ((!has_source && !is_cpp_name(name)) || takes_the_stack(name)) return std::nullopt;
  report::Frame frame{std::string(name), {}, {}, library_of(name, file)};
  if (has_source) frame.file = file;
  if (has_source) frame.line = line;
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

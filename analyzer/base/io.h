// Reading and writing whole files. Failures throw an Error that names the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gpumem {

using Path = std::filesystem::path;

// A pipe will do too.
class InputFile {
 public:
  explicit InputFile(Path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  // Empty at the end. It is valid until the next call.
  std::string_view next();
  // At least that many bytes, if there are.
  std::string take(size_t least);
  // What was taken, and all that follows.
  std::string rest(std::string taken, uint64_t limit);

 private:
  Path path_;
  int descriptor_;
  std::string piece_;
  bool has_ended_ = false;  // a terminal would be read on
};

std::string read_text(const Path& path, uint64_t limit);

// /proc/PID/NAME; empty if it cannot be read.
std::string proc_file(int pid, const char* name);

// Throws if it is not there.
bool is_folder(const Path& path);

// The names in a folder, sorted, without hidden ones.
std::vector<std::string> names_in(const Path& folder);

// "-" is standard output. A regular file is replaced in one step, so a failure loses nothing.
void write_output(const Path& path, std::string_view text);

// Likewise, for output that `produce` gives piece by piece.
using Writer = std::function<void(std::string_view)>;
void write_output(const Path& path, const std::function<void(const Writer&)>& produce);

// Throws what write_output() would, as far as can be told without writing.
void check_writable(const Path& path);

// One line on standard error, under our name, with anything unprintable escaped.
void say(std::string_view message);

}  // namespace gpumem

#include "analyzer/base/io.h"

#include <algorithm>

#include "analyzer/base/error.h"
#include "analyzer/base/strings.h"
#include "gpumem/base/files.h"
#include "gpumem/format/folder.h"

namespace gpumem {
namespace {

Error cannot(const char* verb, const Path& path, int error = errno) {
  return Error("cannot {} {}: {}", verb, path.string(), errno_text(error));
}

// A link, a device or a pipe is written through, not replaced.
bool is_replaceable(const Path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode);
}

}  // namespace

InputFile::InputFile(Path path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)),
      piece_(size_t{1} << 16, '\0') {
  if (descriptor_ < 0) throw cannot("read", path_);
}

InputFile::~InputFile() { close(descriptor_); }

std::string_view InputFile::next() {
  const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor_, piece_.data(), piece_.size()));
  if (count < 0) throw cannot("read", path_);
  return {piece_.data(), static_cast<size_t>(count)};
}

std::string InputFile::take(size_t least) {
  std::string text;
  for (std::string_view piece; text.size() < least && !(piece = next()).empty();) text += piece;
  has_ended_ = text.size() < least;
  return text;
}

std::string InputFile::rest(std::string taken, uint64_t limit) {
  const auto refuse_past_limit = [&](uint64_t size) {
    if (size > limit)
      throw Error("{} is larger than {}, the limit for such a file", path_.string(),
                  human_size(limit));
  };
  struct stat status{};
  if (fstat(descriptor_, &status) == 0) refuse_past_limit(status.st_size);
  taken.reserve(status.st_size);
  for (std::string_view piece; !has_ended_ && !(piece = next()).empty(); taken += piece)
    refuse_past_limit(taken.size() + piece.size());
  return taken;
}

std::string read_text(const Path& path, uint64_t limit) { return InputFile(path).rest({}, limit); }

std::string proc_file(int pid, const char* name) {
  Vec<char> bytes;
  read_file(fmt::format("/proc/{}/{}", pid, name).c_str(), bytes, size_t{64} << 20);
  return std::string(view(bytes));
}

bool is_folder(const Path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw cannot("read", path);
  return S_ISDIR(status.st_mode);
}

std::vector<std::string> names_in(const Path& folder) {
  std::vector<std::string> names;
  if (!for_each_name(folder.c_str(), [&](const char* name) { names.emplace_back(name); })) {
    throw cannot("read", folder);
  }
  std::ranges::sort(names);
  return names;
}

void write_output(const Path& path, std::string_view text) {
  write_output(path, [&](const Writer& write) { write(text); });
}

void write_output(const Path& path, const std::function<void(const Writer&)>& produce) {
  if (path == "-") {
    return produce([](std::string_view text) {
      if (!write_all(STDOUT_FILENO, text)) throw cannot("write to", "standard output");
    });
  }
  const bool replace = is_replaceable(path);
  const Path part =
      path.parent_path() / fmt::format(".gpumem-{}.part", format::random_nonce().view());
  struct stat old{};
  const mode_t mode = stat(path.c_str(), &old) == 0 ? old.st_mode & 0777 : 0666;
  std::optional<File> file;
  uint64_t size = 0;
  const Writer write = [&](std::string_view text) {
    // Not before there is something to write: opening a link empties its file.
    if (!file)
      file.emplace((replace ? part : path).c_str(),
                   O_WRONLY | O_CREAT | (replace ? O_EXCL : O_TRUNC), mode);
    size += text.size();
    if (!*file || (replace && !within_file_size_limit(size)) ||
        !write_all(file->descriptor(), text))
      throw cannot("write", path);
  };
  try {
    produce(write);
    write("");
    if (replace && rename(part.c_str(), path.c_str()) != 0) throw cannot("write", path);
  } catch (...) {
    unlink(part.c_str());
    throw;
  }
}

void check_writable(const Path& path) {
  if (path == "-") return;
  std::error_code ignored;
  if (is_directory(path, ignored)) throw cannot("write", path, EISDIR);
  const Path folder = path.parent_path() / ".";
  if (exists(path, ignored) && exists(folder / format::kManifestName, ignored) &&
      (path.filename() == format::kManifestName ||
       format::is_capture_file(folder.c_str(), path.filename().c_str()))) {
    throw Error("{} is part of a capture; write to another file", path.string());
  }
  const bool in_place = !is_replaceable(path) && exists(path, ignored);
  const Path target = in_place ? path : folder;
  if (access(target.c_str(), W_OK) != 0) throw cannot("write", path);
}

void say(std::string_view message) {
  write_all(STDERR_FILENO, fmt::format("gpumem: {}\n", printable(message)));
}

}  // namespace gpumem

#include "analyzer/launch/output_files.h"

#include <sys/mman.h>

#include "analyzer/base/error.h"
#include "analyzer/launch/environment.h"
#include "gpumem/format/folder.h"

namespace gpumem::launch {
namespace {

Path resolved(const Path& path) {
  std::error_code error;
  const Path real = weakly_canonical(absolute(path), error);
  return ((error ? absolute(path) : real) / ".").lexically_normal().parent_path();
}

Error part_of_capture(const Path& file) {
  return Error("{} is part of a capture; write to another file", file.string());
}

bool is_stream(const Path& file) {
  const std::string path = file.string();
  struct stat status{};
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/") ||
         (stat(file.c_str(), &status) == 0 && !S_ISREG(status.st_mode));
}

// A log is no JSON, so nothing in it could tell it from a capture's file of the same name.
void check_placement_file(const Path& file, const std::optional<Path>& folder) {
  check_output_file(file, folder);
  const Path real = resolved(file);
  const Path name = real.filename();
  const bool in_capture = (folder && real.parent_path() == resolved(*folder)) ||
                          access((real.parent_path() / format::kManifestName).c_str(), F_OK) == 0;
  if (in_capture && (name == format::kManifestName || name == format::kReportName ||
                     format::is_capture_file(name.c_str()))) {
    throw part_of_capture(file);
  }
}

}  // namespace

void check_output_file(const Path& file, const std::optional<Path>& folder) {
  if (file == "-") return;
  if (folder && resolved(file) == resolved(*folder)) {
    throw Error("{} is the capture folder; name a file", file.string());
  }
  if (!folder || resolved(file).parent_path() != resolved(*folder) || exists(file)) {
    check_writable(file);
  } else if (file.filename() == format::kManifestName) {
    throw part_of_capture(file);
  }
}

void check_is_none_of(const Option& file, const std::vector<Option>& others) {
  if (!file || file == "-" || is_stream(*file)) return;
  for (const Option& other : others) {
    if (other && resolved(*other) == resolved(*file))
      throw Error("{} is named twice, and would be overwritten; name another file", *file);
  }
}

std::optional<Path> export_placement(const Option& target, const std::optional<Path>& folder,
                                     const Option& json) {
  // An enclosing run's file is passed on as it is, and not emptied.
  const char* typed = target ? target->c_str() : users_variable(format::kPlacementVariable);
  if (typed == nullptr) return std::nullopt;
  const format::PlacementTarget kind = format::placement_target(typed);
  if (kind != format::PlacementTarget::file) {
    set_variable(format::kPlacementVariable, kind == format::PlacementTarget::off ? "0" : "1");
    return std::nullopt;
  }
  const Path file = absolute(Path(typed));
  try {
    check_placement_file(file, folder);
    if (json && !is_stream(file) && resolved(*json) == resolved(file)) {
      throw Error("--json writes {} too; name another file", file.string());
    }
  } catch (const Error& error) {
    throw Error("{}: {}", target ? "--log-placement" : format::kPlacementVariable, error.what());
  }
  set_variable(format::kPlacementVariable, file);
  return is_stream(file) ? std::nullopt : std::optional(file);
}

void start_placement_log(const Path& file, bool joined) {
  const File log(file.c_str(), O_RDWR | O_CREAT);
  const auto alone = [&] {
    return flock(log.descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  };
  if (!log || (!joined && alone() && ftruncate(log.descriptor(), 0) != 0)) {
    throw Error("cannot write the placement log to {}: {}", file.string(), errno_text());
  }
  // A mapping keeps the lock for as long as we run, though we close our descriptors.
  flock(log.descriptor(), LOCK_SH);
  std::ignore = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, log.descriptor(), 0);
}

}  // namespace gpumem::launch

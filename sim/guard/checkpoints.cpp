#include "sim/guard/checkpoints.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "sim/private_calls.h"

namespace sim::guard {
namespace {

using namespace std::string_view_literals;
using PathBuffer = char[PATH_MAX];

constexpr int deepest_folder = 8;

bool has_checkpoints_name(Place place) {
  constexpr std::string_view endings[] = {
      ".pt",   ".pth",      ".pt2",     ".ckpt",  ".safetensors", ".distcp",  ".gguf",
      ".onnx", "model.bin", ".pth.tar", ".keras", ".h5",          ".msgpack", "saved_model.pb"};
  const bool is_tensorflows = fnmatch("*.data-[0-9]*-of-[0-9]*", place.name().data(), 0) == 0;
  return is_tensorflows ||
         std::ranges::any_of(endings, [&](auto ending) { return place.name().ends_with(ending); });
}

bool has_checkpoints_contents(Place place) {
  const Descriptor file(place, O_RDONLY | O_NONBLOCK);
  char buffer[512];
  const ssize_t size = read(file.number(), buffer, sizeof buffer);
  if (size < 16) return false;
  const std::string_view start(buffer, size);
  // torch.save writes a zip archive that starts with a pickle, or else a pickled magic number.
  if (start.starts_with("PK\3\4")) return start.find("/data.pkl") != start.npos;
  if (start[0] == '\x80' &&
      start.substr(0, 32).find("\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8") != start.npos) {
    return true;
  }
  // safetensors: the length of a JSON object, in 64 bits, and the object.
  return start.substr(4, 6) == "\0\0\0\0{\""sv;
}

// What says how to read the weights beside it.
bool is_companion(Place place) {
  const auto ends = [&](std::string_view part) { return place.name().ends_with(part); };
  constexpr std::string_view endings[] = {"config.json",        ".index.json",    ".metadata",
                                          "trainer_state.json", "merges.txt",     "_tokens.json",
                                          "tokens_map.json",    "tokenizer.json", "tokenizer.model",
                                          "vocab.json",         "vocab.txt",      ".index"};
  if (place.name() != "checkpoint" && std::ranges::none_of(endings, ends)) return false;
  return any_entry(open_parent(place).number(),
                   [](Place other) { return has_checkpoints_name(other) && is_protected(other); });
}

// The name of the file's claim; false unless it is of that `type`. An inode's number may be used
// again, so its time of birth is part of the name where the file system has one.
bool find_claim(Place place, int flags, mode_t type, PathBuffer& claim, uint64_t& size) {
  struct stat status{};
  if (fstatat(place.folder, place.path, &status, flags) != 0 || (status.st_mode & S_IFMT) != type) {
    return false;
  }
  struct statx more{};
  statx(place.folder, place.path, flags, STATX_BTIME, &more);
  std::snprintf(claim, sizeof claim, "%s/own-%jx-%jx-%jx-%x", scratch_folder(),
                uintmax_t{status.st_dev}, uintmax_t{status.st_ino},
                static_cast<uintmax_t>(more.stx_btime.tv_sec), more.stx_btime.tv_nsec);
  size = status.st_size;
  return true;
}

// Whether it is a file with contents that this run did not write.
bool is_foreign(Place place) {
  PathBuffer claim;
  uint64_t size = 0;
  return find_claim(place, 0, S_IFREG, claim, size) && size > 0 && access(claim, F_OK) != 0;
}

// Orbax's checkpoint is a whole folder, most of whose files have random names.
bool is_part_of_orbax_checkpoint(Place place) {
  const Descriptor parent = open_parent(place, O_PATH);
  constexpr std::string_view mark = "../../../_CHECKPOINT_METADATA";
  for (size_t skipped = 0; skipped <= mark.find('_'); skipped += 3) {
    if (is_foreign({parent.number(), &mark[skipped]})) return true;
  }
  return false;
}

void add_claim(Place place, int flags, mode_t type) {
  PathBuffer claim;
  uint64_t size = 0;
  if (!find_claim(place, flags, type, claim, size)) return;
  const Descriptor created({AT_FDCWD, claim}, O_WRONLY | O_CREAT);
}

// The absolute path, or the given one where that cannot be had.
void spell_out(Place place, PathBuffer& path) {
  const Descriptor parent = open_parent(place, O_PATH);
  char link[32];
  std::snprintf(link, sizeof link, "/proc/self/fd/%d", parent.number());
  const ssize_t size = readlink(link, path, sizeof path - 1);
  if (size <= 0) {
    std::snprintf(path, sizeof path, "%s", place.path);
  } else {
    std::snprintf(path + size, sizeof path - size, "/%s", place.name().data());
  }
}

bool holds_protected(Place place, int depth) {
  const Descriptor folder(place, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  return folder && any_entry(folder.number(), [&](Place entry) {
           return is_protected(entry) ||
                  (depth < deepest_folder && holds_protected(entry, depth + 1));
         });
}

}  // namespace

std::string_view Place::name() const {
  const char* slash = std::strrchr(path, '/');
  return slash ? slash + 1 : path;
}

Descriptor open_parent(Place place, int flags) {
  PathBuffer parent;
  std::snprintf(parent, sizeof parent, "%.*s.", static_cast<int>(place.name().data() - place.path),
                place.path);
  return {{place.folder, parent}, flags};
}

const char* scratch_folder() {
  // Read once, as the library loads: the program may clear its environment.
  static char folder[PATH_MAX - 128];
  static bool known = false;
  if (!known) {
    const char* variable = std::getenv("GPUMEM_SCRATCH");
    std::snprintf(folder, sizeof folder, "%s", variable ? variable : "");
    known = variable != nullptr;
  }
  return *folder ? folder : nullptr;
}

void claim(int descriptor) { add_claim({descriptor, ""}, AT_EMPTY_PATH, S_IFREG); }

void pretend_removed(Place folder) { add_claim(folder, 0, S_IFDIR); }

bool make_again(Place folder) {
  PathBuffer claim;
  uint64_t size = 0;
  return scratch_folder() && find_claim(folder, 0, S_IFDIR, claim, size) &&
         syscall(SYS_unlinkat, AT_FDCWD, claim, 0) == 0;
}

bool is_protected(Place place) {
  if (!scratch_folder() || !place.path || !is_foreign(place)) return false;
  // Hugging Face's name for a download that is to be resumed.
  if (place.name().ends_with(".incomplete")) return false;
  return has_checkpoints_name(place) || has_checkpoints_contents(place) || is_companion(place) ||
         is_part_of_orbax_checkpoint(place);
}

bool holds_protected(Place folder) {
  return scratch_folder() && folder.path && holds_protected(folder, 0);
}

bool is_stray_tuning(Place place) {
  const char* scratch = scratch_folder();
  if (!scratch || !place.path) return false;
  if (!place.name().ends_with(".best_config") && !place.name().ends_with(".autotune.json")) {
    return false;
  }
  PathBuffer path;
  spell_out(place, path);
  return !std::strstr(path, Place{AT_FDCWD, scratch}.name().data());
}

void report_kept(Place place) {
  PathBuffer path;
  spell_out(place, path);
  dprintf(STDERR_FILENO, "gpumem: %s is left as it was, since this run is simulated\n", path);
  if (gpumem_sim_note) gpumem_sim_note(Note::kept_file, path);
}

}  // namespace sim::guard

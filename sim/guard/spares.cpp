#include "sim/guard/spares.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

namespace sim::guard {
namespace {

constexpr std::string_view spare_prefix = ".gpumem-kept-";

struct Save {
  std::atomic<int> file = -1;
  int folder = -1;  // locked, so that no other save sees it between the rename and the restoring
  pid_t process = 0;
  std::atomic<pid_t> thread = 0;
};

Save saves[64];
std::atomic<int> open_saves;

bool same_file(Place a, Place b) {
  struct stat first{};
  struct stat second{};
  return fstatat(a.folder, a.path, &first, AT_SYMLINK_NOFOLLOW) == 0 &&
         fstatat(b.folder, b.path, &second, AT_SYMLINK_NOFOLLOW) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool is_at(int descriptor, Place place) {
  struct stat open{};
  struct stat named{};
  return fstat(descriptor, &open) == 0 &&
         fstatat(place.folder, place.path, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         open.st_dev == named.st_dev && open.st_ino == named.st_ino;
}

// Puts back the checkpoint that `file` has replaced, if any, and removes the other spares.
void restore(int folder, int file) {
  any_entry(folder, [&](Place spare) {
    if (!spare.name().starts_with(spare_prefix)) return false;
    const Place original{folder, spare.path + spare_prefix.size()};
    if (is_at(file, original)) {
      if (syscall(SYS_renameat2, folder, spare.path, folder, original.path, 0) == 0) {
        report_kept(original);
      }
    } else if (same_file(spare, original) || is_protected(original)) {
      syscall(SYS_unlinkat, folder, spare.path, 0);
    }
    return false;
  });
}

bool cannot_be_spared(Place entry) {
  if (entry.name().starts_with(spare_prefix) || !is_protected(entry)) return false;
  char spare[NAME_MAX + 32];
  std::snprintf(spare, sizeof spare, "%s%s", spare_prefix.data(), entry.path);
  if (linkat(entry.folder, entry.path, entry.folder, spare, 0) == 0) return false;
  if (errno == EEXIST && same_file(entry, {entry.folder, spare})) return false;
  dprintf(STDERR_FILENO,
          "gpumem: a simulated run may not save beside %s, which cannot be protected here; save to "
          "another folder\n",
          entry.path);
  return true;
}

}  // namespace

bool may_be_renamed_unseen(Place place, int flags) {
  return (flags & O_EXCL) && place.name().starts_with(".tmp") && place.name().size() == 10;
}

bool make_spares(Place temporary, int descriptor) {
  Descriptor folder = open_parent(temporary);
  if (!any_entry(folder.number(), is_protected) && !any_entry(folder.number(), [](Place entry) {
        return entry.name().starts_with(spare_prefix);
      })) {
    return true;
  }
  // A thread that already holds the lock, for another file, would wait for itself.
  const auto thread = static_cast<pid_t>(syscall(SYS_gettid));
  bool holds_lock = false;
  for (const Save& save : saves) holds_lock |= save.file >= 0 && save.thread == thread;
  while (flock(folder.number(), LOCK_EX | (holds_lock ? LOCK_NB : 0)) != 0 && errno == EINTR) {
  }
  if (!any_entry(folder.number(), cannot_be_spared)) {
    for (Save& save : saves) {
      int unused = -1;
      if (!save.file.compare_exchange_strong(unused, descriptor)) continue;
      save.folder = folder.release();
      save.process = getpid();
      save.thread = thread;
      ++open_saves;
      return true;
    }
  }
  restore(folder.number(), descriptor);
  errno = EACCES;
  return false;
}

void restore_spares(int descriptor) {
  if (open_saves == 0 || descriptor < 0) return;
  for (Save& save : saves) {
    if (save.file != descriptor || save.process != getpid()) continue;
    restore(save.folder, descriptor);
    flock(save.folder, LOCK_UN);  // a forked child may share the descriptor
    syscall(SYS_close, save.folder);
    --open_saves;
    save.file = -1;
  }
}

}  // namespace sim::guard

// Which files a simulated run must leave as they are: checkpoints that it did not write itself.
//
// The guard runs inside libc's file functions, so it allocates nothing, takes no lock, and reaches
// the kernel directly.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <string_view>

namespace sim::guard {

// A path, as the *at functions take one.
struct Place {
  int folder;
  const char* path;

  std::string_view name() const;
};

class Descriptor {
 public:
  Descriptor(Place place, int flags)
      : number_(static_cast<int>(
            syscall(SYS_openat, place.folder, place.path, flags | O_CLOEXEC, 0600))) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) syscall(SYS_close, number_);
  }

  int number() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() {
    const int number = number_;
    number_ = -1;
    return number;
  }

 private:
  int number_;
};

// The folder that `place` is in; with O_TMPFILE, a nameless file there.
Descriptor open_parent(Place place, int flags = O_RDONLY | O_DIRECTORY);

// Whether `test` holds for the place of some entry of an open folder.
bool any_entry(int folder, auto test) {
  alignas(dirent64) char buffer[2048];
  lseek(folder, 0, SEEK_SET);
  for (long size = 0; (size = syscall(SYS_getdents64, folder, buffer, sizeof buffer)) > 0;) {
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer + at);
      at += entry->d_reclen;
      const std::string_view name = entry->d_name;
      if (name != "." && name != ".." && test(Place{folder, entry->d_name})) return true;
    }
  }
  return false;
}

// The run's own folder. Null outside `gpumem run`, where nothing is guarded.
const char* scratch_folder();

// Remembers, for all of the run's processes, that an open file is the run's own work.
void claim(int descriptor);

bool is_protected(Place place);
bool holds_protected(Place folder);

// A folder that the program believes it has removed may be made again, once.
void pretend_removed(Place folder);
bool make_again(Place folder);

// A result of autotuning that is headed for a cache outside the run's own folder.
bool is_stray_tuning(Place place);

// Tells the user, now and in the report.
void report_kept(Place place);

}  // namespace sim::guard

// File chores over plain POSIX, shared by the shim and the analyzer. Failures leave errno set.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "gpumem/base/text.h"
#include "gpumem/base/vec.h"

namespace gpumem {

class File {
 public:
  File(const char* path, int flags, mode_t mode = 0666)
      : descriptor_(open(path, flags | O_CLOEXEC, mode)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    const int error = errno;
    if (descriptor_ >= 0) close(descriptor_);
    errno = error;
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

// Passing RLIMIT_FSIZE raises SIGXFSZ, which would kill the program.
inline bool within_file_size_limit(uint64_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return true;
  errno = EFBIG;
  return false;
}

inline bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

// Fails with EEXIST if anything has that name. Leaves no file behind when it fails otherwise.
inline bool create_file(const char* path, std::string_view bytes, mode_t mode = 0666) {
  if (!within_file_size_limit(bytes.size())) return false;
  const File file(path, O_WRONLY | O_CREAT | O_EXCL, mode);
  if (!file) return false;
  if (write_all(file.descriptor(), bytes)) return true;
  const int error = errno;
  unlink(path);
  errno = error;
  return false;
}

// Reads to the end, or to `limit` bytes. O_NONBLOCK, so that a FIFO in its place cannot hang us.
inline bool read_file(const char* path, Vec<char>& bytes, size_t limit) {
  bytes.truncate(0);
  const File file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file) return false;
  struct stat status{};
  const size_t expected = fstat(file.descriptor(), &status) == 0 ? status.st_size : 0;
  while (bytes.size() < limit) {
    const size_t used = bytes.size();
    const size_t wanted = used > expected ? used : expected - used;
    const size_t room = std::min(std::max(wanted, size_t{1024}), limit - used);
    if (!bytes.resize(used + room)) return false;
    const ssize_t count = read(file.descriptor(), bytes.data() + used, room);
    bytes.truncate(used + std::max(count, ssize_t{0}));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return false;
  }
  return true;
}

inline std::string_view view(const Vec<char>& bytes) { return {bytes.data(), bytes.size()}; }

// Like mkdir -p.
inline bool make_folders(const char* path) {
  if (mkdir(path, 0777) == 0 || errno == EEXIST) return true;
  const char* slash = std::strrchr(path, '/');
  if (errno != ENOENT || slash == nullptr || slash == path) return false;
  return make_folders(Text({path, static_cast<size_t>(slash - path)}).c_str()) &&
         (mkdir(path, 0777) == 0 || errno == EEXIST);
}

template <class Visit>
bool for_each_name(const char* folder, Visit visit) {
  DIR* listing = opendir(folder);
  if (listing == nullptr) return false;
  while (const dirent* entry = readdir(listing)) {
    if (entry->d_name[0] != '.') visit(static_cast<const char*>(entry->d_name));
  }
  closedir(listing);
  return true;
}

// A writer takes flock() on a file and maps it. The mapping keeps the lock after the descriptor
// is closed, and until the process ends or execs, so this holds across PID reuse and namespaces.
inline bool has_live_writer(int descriptor) {
  if (flock(descriptor, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  flock(descriptor, LOCK_UN);
  return false;
}

}  // namespace gpumem

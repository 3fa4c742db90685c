#include "shim/record/mapping.h"

#include <sys/mman.h>

#include "gpumem/base/files.h"

namespace gpumem::shim {
namespace {

uint8_t* map(const File& file, uint64_t offset, uint64_t size) {
  if (!within_file_size_limit(offset + size)) return nullptr;
  // With ftruncate a full disk would show later, as SIGBUS.
  int error = 0;
  do {
    error =
        posix_fallocate(file.descriptor(), static_cast<off_t>(offset), static_cast<off_t>(size));
  } while (error == EINTR);
  if (error != 0) {
    errno = error;
    return nullptr;
  }
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(),
                      static_cast<off_t>(offset));
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, size, MADV_DONTFORK);
  return static_cast<uint8_t*>(memory);
}

constexpr int kReopen = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;

FileIdentity identity_of(const File& file) {
  struct stat status{};
  fstat(file.descriptor(), &status);
  return {status.st_dev, status.st_ino};
}

bool is_ours(const File& file, FileIdentity identity) {
  if (!file) return false;
  const FileIdentity found = identity_of(file);
  errno = ESTALE;
  return found.device == identity.device && found.inode == identity.inode;
}

}  // namespace

uint8_t* map_new_file(const char* path, uint64_t size, unsigned mode, FileIdentity& identity) {
  const File file(path, O_RDWR | O_CREAT | O_EXCL, mode);
  if (!file) return nullptr;
  identity = identity_of(file);
  // A reader's probe holds the lock for an instant only.
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) break;
    usleep(1000);
  }
  uint8_t* memory = map(file, 0, size);
  if (memory == nullptr) {
    const int error = errno;
    unlink(path);
    errno = error;
  }
  return memory;
}

uint8_t* map_more(const char* path, FileIdentity identity, uint64_t offset, uint64_t size) {
  const File file(path, kReopen);
  return is_ours(file, identity) ? map(file, offset, size) : nullptr;
}

bool shorten(const char* path, FileIdentity identity, uint64_t size) {
  const File file(path, kReopen);
  return is_ours(file, identity) && ftruncate(file.descriptor(), static_cast<off_t>(size)) == 0;
}

}  // namespace gpumem::shim

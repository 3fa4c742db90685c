// With an old size of 0, mremap maps the same pages a second time, which the simulator needs for
// cuMemMap. qemu refuses that form. Each emulated program gets this, which asks in another way.
#define _GNU_SOURCE
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kDontUnmap = 4 };  // MREMAP_DONTUNMAP, which older headers lack

void* mremap(void* old, size_t old_size, size_t size, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  void* wanted = (flags & MREMAP_FIXED) != 0 ? va_arg(rest, void*) : NULL;
  va_end(rest);
  if (old_size != 0) return (void*)syscall(SYS_mremap, old, old_size, size, flags, wanted);
  void* alias = (void*)syscall(SYS_mremap, old, size, size, flags | kDontUnmap, wanted);
  // qemu takes the old pages to be gone, until it is told of them again.
  if (alias != MAP_FAILED) mprotect(old, size, PROT_READ | PROT_WRITE);
  return alias;
}

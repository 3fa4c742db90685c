// no_unwind_tables FILE...: closes all descriptors but the standard ones, opens the files in their
// place, and allocates from frames that only their frame pointers describe. To follow those, an
// unwinder has to test each address. Built with -fno-asynchronous-unwind-tables -O0.
#include <cuda.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void allocate(size_t size) {
  CUdeviceptr block = 0;
  if (cuMemAlloc(&block, size) != CUDA_SUCCESS) abort();
}

// On a page of the stack that no earlier test of an address has covered.
static void far_down(size_t size) {
  volatile char room[64 << 10];
  room[0] = 0;
  allocate(size + room[0]);
}

// Its caller's frame seems to lie on a page that cannot be read.
static void misleading(size_t size, void* unreadable) {
  void* volatile* saved = (void* volatile*)__builtin_frame_address(0);
  void* true_frame = *saved;
  *saved = unreadable;
  allocate(size);
  *saved = true_frame;
}

int main(int count, char** arguments) {
  CUcontext context = NULL;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) abort();
  allocate(1000);

  for (int descriptor = 3; descriptor < 256; ++descriptor) close(descriptor);
  for (int index = 1; index < count; ++index) {
    if (open(arguments[index], O_RDWR) != 2 + index) abort();
  }
  far_down(2000);
  misleading(3000, mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

  for (int index = 1; index < count; ++index) printf("%ld\n", lseek(2 + index, 0, SEEK_CUR));
  return 0;
}

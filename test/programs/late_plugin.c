// A plugin that allocates 512 MiB. Its two builds have their code at the same offsets, under other
// names and with frames of other sizes.
#include <cuda.h>
#include <stdlib.h>

__attribute__((noinline)) CUdeviceptr NAME(void) {
  volatile char frame[FRAME];
  frame[0] = 0;
  CUdeviceptr block = 0;
  if (cuMemAlloc(&block, (size_t)512 << 20) != CUDA_SUCCESS) abort();  // at: plugin
  return block + frame[0];
}

void leak(void) {
  if (NAME() == 0) abort();
}

void borrow(void) {
  if (cuMemFree(NAME()) != CUDA_SUCCESS) abort();
}

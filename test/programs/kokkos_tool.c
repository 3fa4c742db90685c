// A user's tool for Kokkos. It adds up the device's allocations, and prints their peak at the end.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct Space {
  char name[64];
};
static uint64_t now, peak;

void kokkosp_allocate_data(struct Space space, const char* label, void* address, uint64_t size) {
  if (strcmp(space.name, "Cuda") == 0) now += size;
  if (now > peak) peak = now;
}

void kokkosp_deallocate_data(struct Space space, const char* label, void* address, uint64_t size) {
  if (strcmp(space.name, "Cuda") == 0) now -= size;
}

void kokkosp_finalize_library(void) { fprintf(stderr, "the tool's peak: %lu\n", peak); }

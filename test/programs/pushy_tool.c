// Another tool's preloaded library, which gets between `gpumem doctor`'s probe and the shim.
// PUSHY_TOOL says how:
//   first  runs the probe again with itself first in LD_PRELOAD, so that its own cuMemAllocAsync
//          and cuMemAllocManaged, which go straight to the driver, hide ours
//   alone  runs the probe again without the shim
//   crash  aborts in the probe
//   /PATH  writes the probe's PID to that file, and waits in the probe for ever
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((constructor)) static void intrude(__attribute__((unused)) int count,
                                                 char** arguments) {
  const char* how = getenv("PUSHY_TOOL");
  const char* preload = getenv("LD_PRELOAD");
  if (how == NULL || preload == NULL ||
      strstr(program_invocation_short_name, "gpumem-probe") == NULL ||
      strstr(preload, "libgpumem.so") == NULL) {
    return;
  }
  if (strcmp(how, "crash") == 0) abort();
  if (how[0] == '/') {
    FILE* file = fopen(how, "w");
    if (file == NULL) abort();
    fprintf(file, "%d\n", getpid());
    fclose(file);
    pause();
  }
  char list[8192];
  if (strcmp(how, "first") == 0) {
    snprintf(list, sizeof list, "%s:%s", strrchr(preload, ':') + 1, preload);
  } else {
    snprintf(list, sizeof list, "%s", strchr(preload, ':') + 1);
  }
  setenv("LD_PRELOAD", list, 1);
  unsetenv("PUSHY_TOOL");
  execv("/proc/self/exe", arguments);
}

static void* in_driver(const char* name) {
  void* (*glibc_dlsym)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  return glibc_dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

int cuMemAllocAsync(void* address, size_t size, void* stream) {
  return ((int (*)(void*, size_t, void*))in_driver("cuMemAllocAsync"))(address, size, stream);
}

int cuMemAllocManaged(void* address, size_t size, unsigned flags) {
  return ((int (*)(void*, size_t, unsigned))in_driver("cuMemAllocManaged"))(address, size, flags);
}

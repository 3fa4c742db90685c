// JAX does not try CUDA unless the driver's device file exists. To stat, it is /dev/null.
#include <dlfcn.h>

#include <atomic>
#include <cstring>

namespace {

const char* redirected(const char* path) {
  return path && std::strcmp(path, "/dev/nvidiactl") == 0 ? "/dev/null" : path;
}

template <class... Arguments>
int call_next(std::atomic<void*>& next, const char* name, Arguments... arguments) {
  if (!next) next = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<int (*)(Arguments...)>(next.load())(arguments...);
}

}  // namespace

extern "C" int stat64(const char* path, void* status) {
  static std::atomic<void*> next;
  return call_next(next, "stat64", redirected(path), status);
}

// The same, in a Python that was built for a glibc before 2.33.
extern "C" int __xstat64(int version, const char* path, void* status) {
  static std::atomic<void*> next;
  return call_next(next, "__xstat64", version, redirected(path), status);
}

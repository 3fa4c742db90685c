// What we use of PJRT, the C interface of JAX's plugin. Within a major version it only adds to the
// ends of its table and of its structures.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace gpumem::shim::pjrt {

inline constexpr int kMajorVersion = 0;

enum Slot : size_t {
  kErrorDestroy = 0,
  kClientCreate = 10,
  kClientDestroy = 11,
  kAddressableDevices = 16,
  kCompile = 20,
  kLocalHardwareId = 31,
  kMemoryStats = 34,
  kExecutableDestroy = 40,
  kExecutableName = 41,
  kNumOutputs = 44,
  kLoadedDestroy = 50,
  kGetExecutable = 51,
  kExecute = 55,
  kBufferDestroy = 58,
  kCompiledMemoryStats = 96,
};

// Each takes one structure, and returns an error or null.
using Function = void* (*)(void*);

struct Header {
  size_t size;
  const void* extensions = nullptr;
};
struct Table {
  Header header;
  Header version_header;
  int major, minor;
  Function functions[1024];

  bool has(size_t slot) const {
    return header.size > offsetof(Table, functions) + slot * sizeof(Function) &&
           functions[slot] != nullptr;
  }
};
struct OfObject {
  Header header{sizeof(OfObject)};
  void* object;
};

// The plugin's own table, once JAX has asked for it.
inline constinit std::atomic<const Table*> plugin = nullptr;

// Passes on a call of JAX's.
inline void* forward(size_t slot, void* arguments) {
  return plugin.load()->functions[slot](arguments);
}

// Makes one of our own. False if it failed.
bool call(Slot slot, auto& arguments) {
  if (!plugin.load()->has(slot)) return false;
  OfObject error{.object = forward(slot, &arguments)};
  if (error.object != nullptr) forward(kErrorDestroy, &error);
  return error.object == nullptr;
}

}  // namespace gpumem::shim::pjrt

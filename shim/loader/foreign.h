// Using a library whose headers we are not built with.
#pragma once

#include <dlfcn.h>

#include <cstring>

#include "shim/loader/driver.h"

namespace gpumem::shim {

template <class T>
T field(const void* object, ptrdiff_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

// It asks the loader.
template <class T>
bool bind_symbol(T*& target, const char* name, void* library = RTLD_DEFAULT) {
  target = reinterpret_cast<T*>(real_dlsym()(library, name));
  return target != nullptr;
}

}  // namespace gpumem::shim

// Helpers for code that runs on the program's threads, and must leave no trace on them.
#pragma once

#include <pthread.h>

#include <cerrno>
#include <cstdlib>
#include <new>

#include "gpumem/base/files.h"
#include "gpumem/base/text.h"

#define GPUMEM_EXPORT extern "C" __attribute__((visibility("default")))

namespace gpumem::shim {

// Put one around our system calls. While it lives, the program keeps its errno, and its thread is
// not cancelled halfway through our work.
class KeepThreadState {
 public:
  KeepThreadState() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
  KeepThreadState(const KeepThreadState&) = delete;
  KeepThreadState& operator=(const KeepThreadState&) = delete;
  ~KeepThreadState() {
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = errno_;
  }

 private:
  int errno_ = errno;
  int cancel_state_ = 0;
};

// It calls nothing, and so works before a sanitizer's string functions do.
inline bool is_same_text(const char* one, const char* other) {
  for (; *one == *other; ++one, ++other) {
    if (*one == '\0') return true;
  }
  return false;
}

inline void warn(const Text& message) {
  const KeepThreadState keep_thread_state;
  write_all(STDERR_FILENO, Text::format("gpumem: %s\n", message.c_str()).view());
}

// Never destroyed, since CUDA may be called until the process's last instant. Null without memory.
template <class T>
T* create() {
  const size_t lines = (sizeof(T) + 63) / 64;
  void* memory = std::aligned_alloc(64, lines * 64);
  return memory != nullptr ? new (memory) T() : nullptr;
}

}  // namespace gpumem::shim

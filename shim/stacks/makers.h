// Which framework is behind a call to the driver, and whether what it gets is that framework's to
// keep. It goes by the libraries in the native stack, which is taken for this even where none is
// recorded.
#pragma once

#include <optional>

#include "shim/base/interner.h"
#include "shim/record/recorder.h"
#include "shim/stacks/trace.h"

namespace gpumem::shim {

struct FrameworkLibrary {
  std::string_view folder;  // the end of its folder's path
  std::string_view file;    // the start of its name
  format::Maker maker;
  bool has_pool;
  uint8_t keeps;  // the kinds of memory, as in Making, that it takes itself and never gives back
  // Parts of the names of the functions in which its pool takes a segment, perhaps from another.
  std::span<const std::string_view> growers = {};
};
using FrameworkLibraries = std::span<const FrameworkLibrary>;

// Each framework's file in shim/frameworks defines one, such as pytorch_libraries.
#define GPUMEM_DECLARE(name, number, grows) \
  extern constinit const FrameworkLibraries name##_libraries;
GPUMEM_FRAMEWORKS(GPUMEM_DECLARE)
#undef GPUMEM_DECLARE

// Whether look_for_makers() has ever found one.
bool has_makers();

// These two ask the dynamic loader, so not under the process's lock.
bool look_for_makers();
Making find_making(const Trace& trace);

// What find_making() said. Callers hold the process's lock, and count the unloadings of libraries.
class MakingCache {
 public:
  std::optional<Making> find(const Trace& trace, uint64_t closings);
  void remember(const Trace& trace, Making making);

 private:
  void clear();

  Interner traces_;
  Vec<Making> makings_;
  uint64_t closings_ = 0;
};

}  // namespace gpumem::shim

// What the fuzzers share. An Error is a right answer to any input; anything else is a fault.
#pragma once

#include <cstdlib>
#include <fstream>

#include "analyzer/base/error.h"
#include "analyzer/base/io.h"

namespace gpumem {

// Empty at each call. scripts/fuzz gives each fuzzer a TMPDIR of its own.
inline Path empty_folder() {
  const Path folder = std::filesystem::temp_directory_path() / "input";
  remove_all(folder);
  create_directory(folder);
  return folder;
}

inline void put(const Path& path, std::string_view bytes) { std::ofstream(path) << bytes; }

void unless_refused(auto work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

inline void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace gpumem

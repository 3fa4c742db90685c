// Folders that last as long as one command.
#pragma once

#include "analyzer/base/io.h"

namespace gpumem::launch {

class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::string& prefix);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

// Keeps a simulated run away from real work: compilers' caches would otherwise keep results tuned
// on meaningless timings. Makes a folder for them, until this process exits, and points its
// children at it.
void export_scratch_folder();

}  // namespace gpumem::launch

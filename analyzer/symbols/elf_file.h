// The names at an address of a program or library, from its symbols and its DWARF.
#pragma once

#include <memory>
#include <vector>

#include "analyzer/capture/summary.h"
#include "analyzer/report/site.h"

namespace gpumem::symbols {

class ElfFile {
 public:
  // The very file that the process had loaded, or its debug file. Null if neither is found.
  static std::unique_ptr<ElfFile> find(const capture::ModuleRecord& module);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  // The function that `offset` lies in, after those that were inlined there. Empty if it has no
  // name; a frame's function is empty if only its line is known.
  std::vector<report::Frame> frames_at(uint64_t offset);

 private:
  struct State;
  explicit ElfFile(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace gpumem::symbols

// The names of the addresses in a capture's stacks. They are looked up in the programs and
// libraries where those are at hand, and saved in the capture for where they are not.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "analyzer/capture/capture.h"
#include "analyzer/report/site.h"

namespace gpumem::symbols {

class SymbolStore {
 public:
  explicit SymbolStore(const capture::Capture& capture);

  // Innermost first, and at least one: code with no name is LIBRARY+0xOFFSET. It is valid until
  // the next call.
  const report::Stack& frames(const capture::Summary& process, capture::FrameRecord frame) const;

  // Of the files that are gone or were rebuilt, and whose names had not been saved.
  const std::set<std::string>& missing_paths() const { return missing_; }

 private:
  using Names = std::map<uint64_t, std::vector<report::Frame>>;

  report::Stack name(const capture::Summary& process, capture::FrameRecord frame) const;
  void load(const Path& folder);
  // Returns what it learned.
  Names look_up(const capture::ModuleRecord& module, const std::set<uint64_t>& offsets);

  std::map<std::string, Names> modules_;
  std::set<std::string> missing_;
  // What frames() has given for the process that it was last asked about, by module and offset.
  mutable const capture::Summary* asked_ = nullptr;
  mutable std::vector<std::unordered_map<uint64_t, report::Stack>> given_;
};

}  // namespace gpumem::symbols

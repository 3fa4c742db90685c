// Runs the probe, and leaves nothing behind, however it or we are ended.
#pragma once

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/base/io.h"

namespace gpumem::doctor {

struct ProbeOutput {
  std::map<std::string, std::string> values;  // the last for each key (plan.h)
  std::string ending;  // how it ended, and its last other line; for when the values stop short

  std::optional<std::string> operator[](const std::string& key) const;
};

// While this lives, a signal that would end us waits until the folder has been removed.
class Workspace {
 public:
  // Also clears from our environment what would make the probe part of another run.
  Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  // TMPDIR, or /tmp; and why no folder could be made there.
  const Path& temp_folder() const { return temp_folder_; }
  const std::optional<std::string>& temp_error() const { return temp_error_; }
  // There or elsewhere. Throws if there was no place for it at all.
  const Path& folder() const;

  // Kills it, with its children, if it hangs. Throws Interrupted if we are asked to end.
  ProbeOutput run(const std::vector<std::string>& command) const;
  struct Interrupted {};

 private:
  Path temp_folder_;
  std::optional<std::string> temp_error_;
  Path folder_;
  sigset_t endings_{};
  sigset_t inherited_mask_{};
};

}  // namespace gpumem::doctor

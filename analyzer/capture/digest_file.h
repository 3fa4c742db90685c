// Reads a process's digest (gpumem/format/digest.h), trusting nothing in it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gpumem/format/digest.h"

namespace gpumem::capture {

struct Digest {
  Vec<char> file;  // that the bytes lie in
  bool is_damaged = false;
  format::DigestState state = format::DigestState::failed;
  // These are there only if it was kept.
  format::Bytes devices;
  std::vector<format::KeptStretch> spared;
  format::KeptStretch rest = {};  // the log that is left; its end is not given
  std::vector<format::LateEvent> late_events;
};

// Null if the process has none. Throws for a newer version.
std::shared_ptr<const Digest> read_digest(const std::string& stem);

}  // namespace gpumem::capture

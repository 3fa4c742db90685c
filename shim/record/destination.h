// Where this process's files go, and what its summary says of the process.
#pragma once

#include <cstdint>

#include "gpumem/base/text.h"
#include "gpumem/format/bytes.h"
#include "shim/record/settings.h"

namespace gpumem::shim {

struct Destination {
  Text nonce;
  Text folder;
  Text stem;           // of the files that are being written; empty if there is nowhere to write
  Text staged_marker;  // empty unless they are being written outside `folder`

  // Claims the capture folder. Leaves `stem` empty and errno set if that fails.
  static Destination claim(const Settings& settings);

  // Leaves word that this process could not record.
  void mark_lost(const Settings& settings) const;
};

format::Encoder describe_process(const Settings& settings, uint64_t start_time);

}  // namespace gpumem::shim

// The report's `memory` object, which the API gives too.
#pragma once

#include "gpumem/format/totals.h"

namespace gpumem::format {

struct LiveMemory {
  uint64_t bytes = 0;
  uint64_t bytes_in_gpu = 0;
  uint64_t buffers = 0;
  uint64_t tensors = 0;
};

// `role_of(SiteId)` gives a site's Role. Imported memory is somebody else's.
template <class RoleOf>
LiveMemory live_memory(const Totals& totals, RoleOf role_of) {
  LiveMemory live;
  for (uint32_t index = 0; index < totals.sites().size(); ++index) {
    const Account account = totals.sites()[index].account;
    const Holding& now = totals.sites()[index].held.now();
    if (account == kImported) continue;
    if (role_of(SiteId{index + 1}) != Role::pool_segment) live.tensors += now.count;
    if (is_in_use(account)) continue;
    live.bytes += now.bytes;
    live.buffers += now.count;
    if (is_device(account)) live.bytes_in_gpu += now.bytes;
  }
  return live;
}

}  // namespace gpumem::format

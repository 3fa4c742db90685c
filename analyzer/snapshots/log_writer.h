// Writes the devices' histories as the events that the shim would have logged.
#pragma once

#include "analyzer/snapshots/history.h"

namespace gpumem::snapshots {

// `record.devices` says which sizes count. It fills in the rest of the record, and of the summary
// all that comes of events.
void write_log(const std::map<format::Account, History>& histories, Snapshot& snapshot,
               capture::SnapshotRecord& record, capture::Summary& summary);

}  // namespace gpumem::snapshots

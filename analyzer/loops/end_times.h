// When a process's loops began and ended. Times are the dearest part of an event to decode, so the
// loops are found without them, and then only the segments with a first or last end are read again.
#pragma once

#include "analyzer/loops/loops.h"

namespace gpumem::loops {

void add_times(const capture::Summary& process, ProcessLoops& found);

}  // namespace gpumem::loops

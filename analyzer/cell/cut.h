// Cuts a stretch of time out of a capture. The result is a capture like any other, whose processes
// begin by allocating what they held then. So every analysis, and the page, is of that stretch.
#pragma once

#include "analyzer/cell/request.h"

namespace gpumem::cell {

// What the cut capture cannot tell of one of its processes.
struct Ends {
  bool lacks_start = false;        // the stretch's first events were dropped, and it begins later
  std::vector<uint64_t> at_start;  // by site
  std::vector<format::Holding> left;  // likewise: allocated in the stretch, and live at its end
};

// The cut logs are written in `folder`. Processes that had ended before are taken out. Gives the
// ends of those that remain, in their order.
std::vector<Ends> cut(const Request& request, const Path& folder, capture::Capture& capture);

}  // namespace gpumem::cell

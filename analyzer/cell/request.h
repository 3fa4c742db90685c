// What the notebook's magic (python/gpumem/_notebook) asks about one cell.
#pragma once

#include "analyzer/capture/capture.h"

namespace gpumem::cell {

struct Source {
  std::string file;  // as the kernel compiled it: /tmp/ipykernel_1/123.py
  std::string name;  // as the user sees it: In [3]
  std::vector<std::string> lines;
};

struct Request {
  std::string capture;
  std::string name;
  uint64_t from = 0;  // on the monotonic clock, in ns
  uint64_t to = 0;
  std::vector<Source> cells;
  bool wants_page = true;
};

Request read_request(const Path& path);

// A cell's file gets its name, and a frame at a cell's top level is called by its line's text.
// The frames of whatever ran the cell are left out.
void name_cells(const std::vector<Source>& cells, capture::Capture& capture);

}  // namespace gpumem::cell

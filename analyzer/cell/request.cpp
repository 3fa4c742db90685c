#include "analyzer/cell/request.h"

#include <algorithm>

#include "analyzer/base/strings.h"
#include "analyzer/document/json.h"

namespace gpumem::cell {

void fields(auto& visit, Source& value) {
  FIELD(file);
  FIELD(name);
  FIELD(lines);
}

void fields(auto& visit, Request& value) {
  FIELD(capture);
  FIELD(name);
  FIELD(from);
  FIELD(to);
  FIELD(cells);
  FIELD(wants_page);
}

Request read_request(const Path& path) { return read_document<Request>(path, "gpumem.cell/", 1); }

void name_cells(const std::vector<Source>& cells, capture::Capture& capture) {
  std::map<std::string, const Source*> by_file;
  for (const Source& cell : cells) by_file[cell.file] = &cell;
  const auto rename = [&](std::string& file, uint64_t line, std::string& function) {
    const auto found = by_file.find(file);
    if (found == by_file.end()) return;
    const Source& cell = *found->second;
    file = cell.name;
    if (function == "<module>" && line - 1 < cell.lines.size())
      function = trimmed(cell.lines[line - 1]);
  };
  for (capture::Summary& process : capture.processes) {
    for (capture::StackRecord& stack : process.stacks) {
      const auto outermost =
          std::find_if(stack.python.rbegin(), stack.python.rend(), [&](auto call) {
            return by_file.contains(process.python_frames[call.number].file.value_or(""));
          });
      if (outermost != stack.python.rend())
        stack.python.erase(outermost.base(), stack.python.end());
    }
    for (report::Frame& frame : process.python_frames) {
      if (frame.file) rename(*frame.file, frame.line.value_or(0), frame.function);
    }
  }
  for (capture::SimulatorRecord& simulator : capture.simulators) {
    if (!simulator.assumptions) continue;
    for (capture::Assumption& assumption : *simulator.assumptions) {
      for (capture::AssumedFrame& frame : assumption.stack)
        rename(frame.file, frame.line, frame.function);
    }
  }
}

}  // namespace gpumem::cell

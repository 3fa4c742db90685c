// Stacks and sites in few words, for a terminal. The JSON report has them whole.
#pragma once

#include <string>

#include "analyzer/report/site.h"

namespace gpumem::report {

// Without its return type, template arguments and parameters.
std::string short_name(std::string_view function);

// The frames that tell the reader something: not the inside of a header's templates, a run of
// nameless ones, or what comes before main.
Stack telling_frames(const Stack& stack);

// "make_workspace at solver.cpp:88", or "load in libmodel.so"
std::string frame_text(const Frame& frame);

// The first telling frame's text.
std::string headline(const Stack& stack);
// With its caller, since the first frame is often only a wrapper, and its scope.
std::string one_line(const Site& site);

// The largest sites as a table, each with its callers. A `whole` above 0 adds each one's share.
std::string sites_text(const Sites& sites, uint64_t whole, size_t most);

std::string device_label(const std::string& device, const std::optional<std::string>& host);

}  // namespace gpumem::report

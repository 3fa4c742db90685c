// Which frames of a stack tell the reader something. The JSON report has them all.
#pragma once

#include "analyzer/report/site.h"

namespace gpumem::report {

// Without its return type, template arguments and parameters.
std::string short_name(std::string_view function);
// That of a native frame; a Python frame's name as it is.
inline std::string function_name(const Frame& frame) {
  return frame.language ? frame.function : short_name(frame.function);
}

// The program's own: not the inside of a framework or of a header's templates, a run of nameless
// ones, or what comes before main.
Stack telling_frames(const Stack& stack);

// If not, its telling frames are a framework's.
bool has_own_frames(const Stack& stack);

// Whether it is no call, but names the function of JAX's that a block was made for.
bool is_compiled_function(const Frame& frame);

// Whether a Python frame is neither a package's nor the standard library's.
bool is_programs_python(const Frame& frame);

// The node of PyTorch's backward pass that the stack is in, or else the innermost Python frame's
// function, if it is a framework's and the program's own lie further out.
std::optional<std::string> framework_function(const Stack& stack);

// Sites that differ only in frames that are left out become one.
Sites folded(const Sites& sites);

}  // namespace gpumem::report

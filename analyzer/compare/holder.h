// A site as it is recognised in another build of the program: by names alone, with no line, folder,
// offset or version.
#pragma once

#include "analyzer/report/site.h"

namespace gpumem::compare {

struct Holder {
  // Its first few telling frames: "make_workspace at solver.cpp < main at main.cpp". In Python it
  // may end in a package's function: ", via Linear.forward".
  std::string place;
  std::optional<std::string> scope;
  uint64_t bytes = 0;
  report::SharedStack stack = {};  // whole; a baseline has none
};
using Holders = std::vector<Holder>;

// The place of bytes whose holder is not known.
inline constexpr const char* kUnknownPlace = "(unknown)";

// By name, and those of one name by line: an order that their sizes do not change.
Holders holders_of(const report::Sites& sites);

// As much of the stack as a place tells.
report::Stack frames_of(const std::string& place);

// "libcublas.so" of "libcublas.so.12".
std::string unversioned(const std::string& library);

}  // namespace gpumem::compare

// The blocks that the program's own variables held until they died, by variable.
#pragma once

#include "analyzer/advice/holds.h"
#include "analyzer/advice/proposal.h"

namespace gpumem::advice {

// Items of one list count as one variable, and so do the attributes of layers that repeat.
struct Variable {
  std::string name;
  std::vector<uint32_t> blocks;
};
std::vector<Variable> find_variables(const Holds& holds);

// Of the program's variables that held it to its end, a list before a plain one, and an outer
// frame's before an inner one's. Null if there is none.
const Sighting* main_holder(const Holds& holds, uint32_t block);

// Each gives whether the variable is a case of its kind.
bool propose_for_copy(const Holds& holds, const Variable& variable, Proposals& proposals);
bool propose_for_view(const Holds& holds, const Variable& variable, Proposals& proposals);
bool propose_for_results(const Holds& holds, const Variable& variable, Proposals& proposals);

}  // namespace gpumem::advice

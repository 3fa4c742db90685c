// The large tensors at a story's peak, as people know them.
#pragma once

#include "analyzer/advice/story.h"

namespace gpumem::advice {

std::vector<report::Tensor> tensors_at(const Story& story, Time time);

}  // namespace gpumem::advice

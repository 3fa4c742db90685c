// From runs at several batch sizes to a model.
#pragma once

#include "analyzer/estimate/sample.h"

namespace gpumem::estimate {

// The samples are by batch, and two or more. Throws if they are of different models.
Model fit_model(const std::vector<const Sample*>& samples);

}  // namespace gpumem::estimate

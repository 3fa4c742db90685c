// Names for layers that repeat, as the blocks of a transformer do.
#pragma once

#include <string>
#include <vector>

namespace gpumem::report {

// The same for names that differ only in the parts that are numbers.
std::string layer_family(const std::string& name);

// "layers.0-31.mlp", of names in one family.
std::string folded_name(const std::vector<std::string>& names);

// "layer1.0-2, layer2.0-3", of any.
std::string folded_names(const std::vector<std::string>& names);

}  // namespace gpumem::report

// YAML, as another spelling of JSON's values.
#pragma once

#include <string>

#include "analyzer/document/tree_builder.h"

namespace gpumem {

// Plain whole numbers, true, false and null are those; any other scalar is text. Throws BadText.
void parse_yaml(const std::string& text, TreeBuilder& tree, const MoreText& more = {});

// ASCII only, and the same to readers of YAML 1.1 and 1.2. Invalid UTF-8 becomes U+FFFD.
std::string yaml_text(const Json& json);
std::string yaml_scalar(const Json& json);

}  // namespace gpumem

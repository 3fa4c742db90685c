#pragma once

#include "analyzer/document/tree_builder.h"

namespace gpumem {

// Comments are passed over. Throws BadText.
void parse_json(std::string_view text, TreeBuilder& tree, const MoreText& more = {});

}  // namespace gpumem

// The layer report, for a terminal or for Markdown.
#pragma once

#include "analyzer/render/table.h"
#include "analyzer/report/report.h"

namespace gpumem::render {

// The largest, in the model's order.
// Layers that repeat with about the same figures, as one with the most that any has.
struct FoldedLayer : report::Layer {
  size_t times = 1;
};
std::vector<FoldedLayer> folded_layers(const std::vector<report::Layer>& layers);

Table layer_table(const std::vector<report::Layer>& layers, bool with_devices);

// Empty for a program whose layers are only its scopes over again.
Table layer_table(const report::Report& report);
Table type_table(const report::Report& report, const report::Device& device);

Table type_table(const report::TypeBytes& bytes);

// Empty if it has none.
std::string kv_cache_words(const report::Device& device);

}  // namespace gpumem::render

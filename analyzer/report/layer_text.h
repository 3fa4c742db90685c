// The layer report, for a terminal or for Markdown.
#pragma once

#include "analyzer/report/report.h"
#include "analyzer/report/table.h"

namespace gpumem::report {

// The largest, in the model's order.
Table layer_table(const std::vector<Layer>& layers, bool with_devices);

// Empty for a program whose layers are only its scopes over again.
Table layer_table(const Report& report);
Table type_table(const Report& report, const Device& device);

Table type_table(const TypeBytes& bytes);

}  // namespace gpumem::report

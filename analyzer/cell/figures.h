// What a notebook shows of a cell, from the capture that was cut down to it.
#pragma once

#include "analyzer/cell/cut.h"
#include "analyzer/document/document.h"
#include "analyzer/replay/run.h"

namespace gpumem::cell {

// Takes out what is known only of the kernel's whole life.
void narrow_to_cell(report::Report& report);

// docs/notebooks.md has its fields.
Json figures_of(const replay::Run& run, const report::Report& report,
                const std::vector<Ends>& ends);

}  // namespace gpumem::cell
